package io.muster.transport.wire;

import java.nio.ByteBuffer;

/**
 * The keys of one connection, one each way. Messages are counted and signed, so none can be forged,
 * replayed, reordered or reflected. Encrypting them is left to TLS.
 */
public final class SessionKeys {
  private final Signer root;
  private final boolean dialled;
  private final Signer out;
  private final Signer in;
  private long sent;
  private long received;

  SessionKeys(Signer root, boolean dialled) {
    this.root = root;
    this.dialled = dialled;
    out = root.derive(dialled ? "dialler" : "listener");
    in = root.derive(dialled ? "listener" : "dialler");
  }

  /** Returns the tag of the next message out. */
  public byte[] sign(byte[] message) {
    return out.tag(sent++, ByteBuffer.wrap(message));
  }

  /** Returns whether this is the next message in. */
  public boolean verify(byte[] message, byte[] tag) {
    return in.verify(received++, ByteBuffer.wrap(message), tag);
  }

  /**
   * Returns the cipher of the datagrams that this end sends, or receives. Ask only once for each.
   */
  public DatagramCipher datagrams(boolean outgoing) {
    return new DatagramCipher(
        root.derive(dialled == outgoing ? "dialler's datagrams" : "listener's datagrams"));
  }
}
