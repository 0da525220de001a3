package io.muster.store;

/** What became of a key that was to be removed. */
public enum Removal {
  REMOVED,
  /** It had no value. */
  ABSENT,
  /** It stays, because the lease of a read has not run out. */
  LEASED
}
