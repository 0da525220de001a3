package io.muster.p2p;

/** The unit in which a receiver lends memory for messages that it has no receive for yet. */
final class Credits {
  private static final int CREDIT_BYTES = 256;
  private static final int POOL_BYTES = 16 << 20;
  private static final int MIN_SHARE_BYTES = 128 << 10;
  private static final int MAX_SHARE_BYTES = 1 << 20;

  private Credits() {}

  /** Returns each sender's share in a group of this size. */
  static int perSender(int size) {
    return Math.clamp(POOL_BYTES / size, MIN_SHARE_BYTES, MAX_SHARE_BYTES) / CREDIT_BYTES;
  }

  /** Returns the slots for an envelope and this much payload. */
  static int of(int payloadBytes) {
    return 1 + payloadBytes / CREDIT_BYTES;
  }
}
