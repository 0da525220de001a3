package io.muster.transport.wire;

/** The greeting that opens every connection. */
public final class Wire {
  /** Changes with any frame, control message or algorithm that two ranks must agree on. */
  public static final int VERSION = 8;

  public static final int GREETING_BYTES = 8;

  /** The longest control message. The largest real one lists {@code Ranks.MAX_SIZE} addresses. */
  public static final int MAX_MESSAGE_BYTES = 1 << 20;

  private static final int MAGIC = 0x4d535452; // "MSTR"

  /** Is set beside the version by an end that goes on with TLS. */
  private static final int ENCRYPTS = 1 << 30;

  private Wire() {}

  /** Returns the greeting: four magic bytes, the version, and whether this end encrypts. */
  public static long greeting(boolean encrypts) {
    return (long) MAGIC << 32 | VERSION | (encrypts ? ENCRYPTS : 0);
  }

  /**
   * Throws unless the other end is Muster, with this wire version, and encrypts if this end does.
   */
  public static void checkGreeting(long greeting, boolean encrypts) {
    if (greeting >>> 32 != MAGIC) {
      throw new WireException("it does not speak Muster's protocol");
    }
    int version = (int) greeting & ~ENCRYPTS;
    if (version != VERSION) {
      throw new WireException.WrongVersion(version);
    }
    if (greeting != greeting(encrypts)) {
      throw new WireException.WrongEncryption(encrypts);
    }
  }

  /** Throws unless a message may have this length. */
  public static int checkLength(int length) {
    if (length < 0 || length > MAX_MESSAGE_BYTES) {
      throw new WireException(
          "a message of " + length + " bytes; the limit is " + MAX_MESSAGE_BYTES);
    }
    return length;
  }
}
