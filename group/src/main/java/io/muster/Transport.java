package io.muster;

/** How data travels between ranks. Control messages always travel over TCP. */
public enum Transport {
  /**
   * Rings in shared memory within a host, and TCP between hosts or where shared memory cannot be
   * had.
   */
  AUTO,
  /**
   * Shared memory: Aeron IPC, or rings to ranks that use {@link #AUTO}. Connecting fails where that
   * cannot be had.
   */
  IPC,
  /** Aeron's reliable UDP, within hosts too. */
  UDP,
  /** TCP, within hosts too. */
  TCP
}
