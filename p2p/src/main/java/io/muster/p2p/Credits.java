package io.muster.p2p;

/**
 * The unit of flow control. One credit stands for 256 bytes of a receiver's memory for unexpected
 * messages, which are those that come before their receive.
 */
final class Credits {
  private static final int CREDIT_BYTES = 256;
  private static final int POOL_BYTES = 16 << 20;
  private static final int MIN_SHARE_BYTES = 128 << 10;
  private static final int MAX_SHARE_BYTES = 1 << 20;

  private Credits() {}

  /** Returns the credits that each sender starts with in a group of this size. */
  static int perSender(int size) {
    return Math.clamp(POOL_BYTES / size, MIN_SHARE_BYTES, MAX_SHARE_BYTES) / CREDIT_BYTES;
  }

  /** Returns the credits that an envelope costs, with this much payload. */
  static int of(int payloadBytes) {
    return 1 + payloadBytes / CREDIT_BYTES;
  }
}
