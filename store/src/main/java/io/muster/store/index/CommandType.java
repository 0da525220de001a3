package io.muster.store.index;

/**
 * The commands of the index. {@link Index} encodes them, and {@link IndexCommand} decodes them. The
 * ordinal is the code on the wire.
 */
public enum CommandType {
  OPEN_SESSION(Access.UPKEEP),
  END_SESSION(Access.UPKEEP),
  /** Does nothing but close tickets. */
  FLUSH(Access.UPKEEP),
  LOOK_UP(Access.READ),
  LIST_KEYS(Access.READ),
  COUNT(Access.READ),
  PUT(Access.WRITE),
  REMOVE(Access.WRITE),
  PIN(Access.WRITE),
  PUBLISH(Access.WRITE),
  UNPUBLISH(Access.WRITE),
  HOLD(Access.UPKEEP),
  GET_LATEST(Access.READ),
  GET_VERSION(Access.READ),
  LIST_VERSIONS(Access.READ),
  LIST_NODES(Access.READ),
  REGISTER(Access.UPKEEP),
  MARK_LEAVING(Access.UPKEEP),
  UNREGISTER(Access.UPKEEP),
  REPORT_BLOCKS(Access.UPKEEP),
  LIST_EVICTABLE(Access.UPKEEP),
  EVICT(Access.WRITE),
  LIST_UNDER_REPLICATED(Access.UPKEEP),
  ADD_COPIES(Access.UPKEEP);

  /** What a command needs of the index. */
  public enum Access {
    /** An index that is read-only may answer it. */
    READ,
    /** It needs a leader, but changes nothing that a program has stored. */
    UPKEEP,
    /** It changes what programs have stored. */
    WRITE
  }

  public final Access access;

  CommandType(Access access) {
    this.access = access;
  }

  public boolean changesNodes() {
    return this == REGISTER || this == MARK_LEAVING || this == UNREGISTER;
  }
}
