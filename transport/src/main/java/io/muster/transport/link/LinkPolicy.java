package io.muster.transport.link;

import io.muster.transport.Contact;

/** Which links a rank may use. */
public enum LinkPolicy {
  /** Aeron IPC where it can be had, else TCP. */
  PREFER_IPC,
  ONLY_IPC,
  /** Aeron UDP, but TCP to a peer that has another policy. */
  UDP,
  ONLY_TCP;

  /** Returns whether it is better to fail than to do without Aeron. */
  public boolean needsAeron() {
    return this == ONLY_IPC || this == UDP;
  }

  /** Returns what this process offers its peers. */
  public Contact.Medium medium() {
    return switch (this) {
      case PREFER_IPC, ONLY_IPC ->
          SharedMemory.obstacle() == null ? Contact.Medium.IPC : Contact.Medium.TCP;
      case UDP -> Contact.Medium.UDP;
      case ONLY_TCP -> Contact.Medium.TCP;
    };
  }
}
