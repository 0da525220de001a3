package io.muster.transport.link;

import io.muster.transport.PeerAddress;

/** Which links a rank may use. */
public enum LinkPolicy {
  /** Rings where they can be had, else TCP. */
  PREFER_RINGS,
  /** Aeron IPC, but rings to a peer that prefers those. */
  IPC,
  /** Aeron UDP, but TCP to a peer that has another policy. */
  UDP,
  ONLY_TCP;

  /** Returns whether it is better to fail than to do without Aeron. */
  public boolean needsAeron() {
    return this == IPC || this == UDP;
  }

  /** Returns what this process offers its peers. */
  public PeerAddress.Medium medium() {
    return switch (this) {
      case PREFER_RINGS ->
          SharedMemory.whyUnavailable() == null ? PeerAddress.Medium.RING : PeerAddress.Medium.TCP;
      case IPC -> PeerAddress.Medium.IPC;
      case UDP -> PeerAddress.Medium.UDP;
      case ONLY_TCP -> PeerAddress.Medium.TCP;
    };
  }
}
