package io.muster.transport.wire;

import static java.util.Objects.requireNonNull;

import java.nio.ByteBuffer;
import java.security.SecureRandom;
import java.util.HexFormat;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * One end of the challenge and response that opens every connection.
 *
 * <ol>
 *   <li>Each end sends the greeting and a random nonce. The secret and both nonces make the keys.
 *   <li>The end that dialled sends its proof, which is the tag of its empty first message.
 *   <li>The other answers with its own, or with zeros. So a stranger who dials is given nothing to
 *       test guesses against.
 * </ol>
 *
 * Every step has a fixed length: a stranger cannot make this end allocate.
 */
public final class Handshake {
  private static final int NONCE_BYTES = 16;
  private static final SecureRandom RANDOM = new SecureRandom();

  private enum Step {
    GREETING(Wire.GREETING_BYTES),
    NONCE(NONCE_BYTES),
    PROOF(Signer.TAG_BYTES);

    final int bytes;

    Step(int bytes) {
      this.bytes = bytes;
    }
  }

  private final Secret secret;
  private final boolean dialled;
  private final Consumer<byte[]> out;
  private final byte[] nonce = new byte[NONCE_BYTES];
  private Step step = Step.GREETING;
  private @Nullable SessionKeys session;

  /** Sends the greeting and the challenge. */
  public Handshake(Secret secret, boolean dialled, Consumer<byte[]> out) {
    this.secret = secret;
    this.dialled = dialled;
    this.out = out;
    RANDOM.nextBytes(nonce);
    out.accept(
        ByteBuffer.allocate(Wire.GREETING_BYTES + NONCE_BYTES)
            .putLong(Wire.greeting(secret.encrypts()))
            .put(nonce)
            .array());
  }

  /** Returns how many bytes {@link #take} wants next. */
  public int wantedBytes() {
    return step.bytes;
  }

  /** Takes the other end's next bytes. Returns the session once it has given its proof. */
  public @Nullable SessionKeys take(byte[] bytes) {
    if (step == Step.PROOF) {
      return onProof(bytes);
    }
    if (step == Step.GREETING) {
      Wire.checkGreeting(ByteBuffer.wrap(bytes).getLong(), secret.encrypts());
      step = Step.NONCE;
    } else {
      onNonce(bytes);
      step = Step.PROOF;
    }
    return null;
  }

  private void onNonce(byte[] theirs) {
    HexFormat hex = HexFormat.of();
    String nonces =
        hex.formatHex(dialled ? nonce : theirs).concat(hex.formatHex(dialled ? theirs : nonce));
    session = new SessionKeys(secret.signer(nonces), dialled);
    if (dialled) {
      out.accept(session.sign(new byte[0]));
    }
  }

  private SessionKeys onProof(byte[] proof) {
    SessionKeys keys = requireNonNull(session);
    boolean proven = keys.verify(new byte[0], proof);
    if (!dialled) {
      out.accept(proven ? keys.sign(new byte[0]) : new byte[Signer.TAG_BYTES]);
    }
    if (!proven) {
      throw new WireException.WrongSecret(secret);
    }
    return keys;
  }
}
