package io.muster.store.index;

/** What a removal did to one key. The ordinal is the code on the wire. */
public enum RemoveResult {
  REMOVED,
  ABSENT,
  LEASED
}
