package io.muster.transport.wire;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.util.Arrays;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;

/** Makes and checks authentication tags, which are HMAC-SHA256 cut to 128 bits. Not thread-safe. */
public final class Signer {
  public static final int TAG_BYTES = 16;

  private static final String ALGORITHM = "HmacSHA256";

  private final Mac mac;

  Signer(byte[] key) {
    try {
      mac = Mac.getInstance(ALGORITHM);
      mac.init(new SecretKeySpec(key, ALGORITHM));
    } catch (GeneralSecurityException e) {
      throw new AssertionError("Every JDK has " + ALGORITHM + ".", e);
    }
  }

  /** Returns a signer with a key of its own. This one must be used for nothing else. */
  Signer derive(String purpose) {
    return new Signer(key(purpose));
  }

  /** Returns 32 bytes that serve as a key for one purpose, as in {@link #derive}. */
  byte[] key(String purpose) {
    return mac.doFinal(purpose.getBytes(StandardCharsets.UTF_8));
  }

  /** Returns the tag of a number and the bytes from position to limit, which it consumes. */
  public byte[] tag(long number, ByteBuffer bytes) {
    for (int shift = Long.SIZE - Byte.SIZE; shift >= 0; shift -= Byte.SIZE) {
      mac.update((byte) (number >>> shift));
    }
    mac.update(bytes);
    return Arrays.copyOf(mac.doFinal(), TAG_BYTES);
  }

  /** Returns whether a tag is right, in constant time. */
  public boolean verify(long number, ByteBuffer bytes, byte[] tag) {
    return MessageDigest.isEqual(tag(number, bytes), tag);
  }
}
