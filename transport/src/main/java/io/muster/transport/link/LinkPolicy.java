package io.muster.transport.link;

/** Which links a rank may use. */
public enum LinkPolicy {
  /** Aeron IPC where it can be had, else TCP. */
  PREFER_IPC,
  ONLY_IPC,
  ONLY_TCP
}
