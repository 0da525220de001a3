package io.muster.transport.wire;

import java.nio.ByteBuffer;
import java.security.GeneralSecurityException;
import javax.crypto.AEADBadTagException;
import javax.crypto.Cipher;
import javax.crypto.spec.GCMParameterSpec;
import javax.crypto.spec.SecretKeySpec;
import org.jspecify.annotations.Nullable;

/**
 * Encrypts or decrypts the datagrams of one direction of a link, with AES-GCM. Not thread-safe.
 *
 * <p>A sealed datagram is the ciphertext, the tag, and a sequence number, which is also the nonce.
 * The receiver accepts each number once. The number also picks the key, so that no key encrypts
 * more than TLS allows.
 */
public final class DatagramCipher {
  private static final int TAG_BYTES = 16;
  public static final int OVERHEAD_BYTES = TAG_BYTES + Long.BYTES;

  /** A key serves at most 64 GiB. */
  static final long DATAGRAMS_PER_KEY = 1 << 20;

  /** A datagram that is overtaken by so many others may count as a replay. */
  static final int WINDOW = 1024;

  private final Signer root;
  private final Cipher cipher;
  private final ByteBuffer nonce = ByteBuffer.allocate(12);

  /** By their remainders, the highest sequence numbers that have been accepted. */
  private final long[] accepted = new long[WINDOW];

  private long lastSent;
  private long keyNumber;
  private @Nullable SecretKeySpec key;

  DatagramCipher(Signer root) {
    this.root = root;
    try {
      cipher = Cipher.getInstance("AES/GCM/NoPadding");
    } catch (GeneralSecurityException e) {
      throw new AssertionError("Every JDK has AES-GCM.", e);
    }
  }

  /** Seals the first bytes of an array, and puts them in a buffer that is on the heap. */
  public void seal(byte[] plain, int length, ByteBuffer sealed) {
    try {
      start(Cipher.ENCRYPT_MODE, ++lastSent);
      int start = sealed.position();
      sealed.position(
          start + cipher.doFinal(plain, 0, length, sealed.array(), sealed.arrayOffset() + start));
      sealed.putLong(lastSent);
    } catch (GeneralSecurityException e) {
      throw new AssertionError(e);
    }
  }

  /** Undoes {@link #seal}. Returns the length, or -1 for a forgery or a replay. */
  public int open(byte[] sealed, int start, int length, byte[] plain) {
    if (length <= OVERHEAD_BYTES) {
      return -1;
    }
    long sequence = ByteBuffer.wrap(sealed).getLong(start + length - Long.BYTES);
    int slot = Math.floorMod(sequence, WINDOW);
    if (sequence <= accepted[slot]) {
      return -1;
    }
    try {
      start(Cipher.DECRYPT_MODE, sequence);
      int plainLength = cipher.doFinal(sealed, start, length - Long.BYTES, plain, 0);
      accepted[slot] = sequence;
      return plainLength;
    } catch (AEADBadTagException forged) {
      return -1;
    } catch (GeneralSecurityException e) {
      throw new AssertionError(e);
    }
  }

  private void start(int mode, long sequence) throws GeneralSecurityException {
    if (key == null || keyNumber != sequence / DATAGRAMS_PER_KEY) {
      keyNumber = sequence / DATAGRAMS_PER_KEY;
      key = new SecretKeySpec(root.key("key " + keyNumber), 0, 16, "AES");
    }
    cipher.init(mode, key, new GCMParameterSpec(8 * TAG_BYTES, nonce.putLong(4, sequence).array()));
  }
}
