package io.muster;

/** How data travels between ranks. Control messages always travel over TCP. */
public enum Transport {
  /** Shared memory within a host, and TCP between hosts or where shared memory cannot be had. */
  AUTO,
  /** Shared memory, through Aeron IPC. Connecting fails where that cannot be had. */
  IPC,
  /** Aeron's reliable UDP, within hosts too. */
  UDP,
  /** TCP, within hosts too. */
  TCP
}
