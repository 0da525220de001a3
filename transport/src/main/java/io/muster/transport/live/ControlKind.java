package io.muster.transport.live;

/** The first byte of a control message, which says what part of a rank it is for. */
enum ControlKind {
  /** A message for the node. */
  MESSAGE,
  /** A heartbeat, for the watcher. */
  HEARTBEAT,
  /**
   * The sender needs a later socket than the one with this number, and the receiver must dial it.
   */
  DIAL_REQUEST,
  /**
   * The sender's link to the receiver is full. The message only wakes the receiver, to drain it.
   */
  WAKE_UP,
  /** How many bytes the sender has written to its link, so that the receiver can miss them. */
  WRITTEN
}
