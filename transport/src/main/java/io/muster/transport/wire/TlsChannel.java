package io.muster.transport.wire;

import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.ByteChannel;
import java.nio.channels.ClosedChannelException;
import javax.net.ssl.ExtendedSSLSession;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.SSLEngineResult;
import javax.net.ssl.SSLEngineResult.HandshakeStatus;
import javax.net.ssl.SSLEngineResult.Status;
import javax.net.ssl.SSLException;
import org.jspecify.annotations.Nullable;

/**
 * TLS on a socket that never blocks. One thread uses it at a time, but any may close it. It keeps
 * two rules, so that its users can wait on the socket's selection key as they do without TLS:
 *
 * <ul>
 *   <li>A read that leaves room in its buffer has returned all that has come.
 *   <li>A write consumes bytes only once the socket has taken their records. The next write must
 *       begin with the bytes that the last one has left.
 * </ul>
 *
 * <p>It sends no alerts. The protocols above know where their data ends, and take an early end for
 * a broken connection.
 */
public final class TlsChannel implements ByteChannel {
  /** How many records a system call moves on a connection that carries much data. */
  private static final int BULK_RECORDS = 16;

  /**
   * An engine that has run out of memory may be in any state, so the connection counts as broken.
   */
  @SuppressWarnings("StaticAssignmentOfThrowable") // None can be made when it is needed.
  private static final IOException NO_MEMORY = new IOException("the heap was full");

  private final ByteChannel socket;
  private final SSLEngine engine;
  private final Runnable awaitHeap;

  /** The most that a record takes. */
  private final int recordBytes;

  /** From position to limit: read from the socket, and not yet decrypted. */
  private ByteBuffer incoming;

  /** From position to limit: decrypted, but too long for the reader's buffer. */
  private final ByteBuffer decrypted;

  /**
   * Up to the position: encrypted, and not yet written. Data leaves room for one record, because
   * the engine reads no further until it has answered an update of the keys.
   */
  private ByteBuffer outgoing;

  /** How many of the writer's bytes have been encrypted, and not yet consumed. */
  private int unconsumedBytes;

  /** Why no more can be read. It is thrown once the bytes before it have been returned. */
  private @Nullable IOException readFailure;

  private boolean hasRunOutOfMemory;

  /**
   * Starts a handshake, which {@link #shakeHands} goes on with.
   *
   * @param awaitHeap waits while the heap is full. The caller needs memory to replace the
   *     connection.
   */
  public TlsChannel(ByteChannel socket, Secret secret, boolean dialled, Runnable awaitHeap)
      throws IOException {
    this.awaitHeap = awaitHeap;
    this.socket = socket;
    engine = secret.tlsIdentity().newEngine(dialled);
    recordBytes = engine.getSession().getPacketBufferSize();
    incoming = ByteBuffer.allocate(recordBytes).flip();
    decrypted = ByteBuffer.allocate(recordBytes).flip();
    outgoing = ByteBuffer.allocate(2 * recordBytes);
    engine.beginHandshake();
  }

  /** Takes larger buffers, which save system calls. */
  public void prepareForBulk() {
    incoming = ByteBuffer.allocate(BULK_RECORDS * recordBytes).put(incoming).flip();
    outgoing = ByteBuffer.allocate((BULK_RECORDS + 1) * recordBytes).put(outgoing.flip());
  }

  /** Goes on with the handshake as far as it can, and returns whether that has ended. */
  public boolean shakeHands() throws IOException {
    answer();
    while (engine.getHandshakeStatus() != HandshakeStatus.NOT_HANDSHAKING) {
      if (!decryptRecordAside() && fill() == 0) {
        return false;
      }
    }
    return true;
  }

  /** Returns keys that only the two ends of this connection have. The handshake has ended. */
  public SessionKeys exportKeys() throws IOException {
    ExtendedSSLSession session = (ExtendedSSLSession) engine.getSession();
    byte[] root = session.exportKeyingMaterialData("EXPERIMENTAL muster", null, 32);
    return new SessionKeys(new Signer(root), engine.getUseClientMode());
  }

  @Override
  public int read(ByteBuffer target) throws IOException {
    int start = target.position();
    try {
      boolean mayHaveMore = true;
      while (readFailure == null && target.hasRemaining()) {
        if (decrypted.hasRemaining()) {
          int bytes = Math.min(decrypted.remaining(), target.remaining());
          target.put(decrypted.array(), decrypted.position(), bytes);
          decrypted.position(decrypted.position() + bytes);
        } else if (!(target.remaining() >= recordBytes
            ? decryptRecord(target)
            : decryptRecordAside())) {
          if (!mayHaveMore || fill() == 0) {
            break;
          }
          mayHaveMore = incoming.limit() == incoming.capacity();
        }
      }
    } catch (IOException e) {
      readFailure = e;
    } catch (OutOfMemoryError e) {
      onOutOfMemory();
    }
    if (target.position() > start || readFailure == null) {
      return target.position() - start;
    } else if (readFailure instanceof EOFException) {
      return -1;
    }
    throw readFailure;
  }

  private boolean decryptRecordAside() throws IOException {
    try {
      return decryptRecord(decrypted.clear());
    } finally {
      decrypted.flip();
    }
  }

  /** Returns false if no whole record has come. The target has room for any. */
  private boolean decryptRecord(ByteBuffer target) throws IOException {
    if (!incoming.hasRemaining()) {
      return false;
    }
    SSLEngineResult result = engine.unwrap(incoming, target);
    if (result.getStatus() == Status.CLOSED) {
      throw new EOFException("the peer has ended its TLS session");
    } else if (result.getStatus() == Status.BUFFER_OVERFLOW) {
      throw new SSLException("a TLS record that is too long");
    }
    if (result.getHandshakeStatus() != HandshakeStatus.NOT_HANDSHAKING) {
      answer();
    }
    return result.getStatus() == Status.OK;
  }

  /** Reads from the socket, and returns how many bytes. */
  private int fill() throws IOException {
    incoming.compact();
    try {
      if (!incoming.hasRemaining()) {
        throw new SSLException("a TLS record that is too long");
      }
      int bytes = socket.read(incoming);
      if (bytes < 0) {
        throw new EOFException("the peer hung up");
      }
      return bytes;
    } finally {
      incoming.flip();
    }
  }

  /** Does what the engine needs of this end in a handshake, or in an update of the keys. */
  private void answer() throws IOException {
    while (true) {
      switch (engine.getHandshakeStatus()) {
        case NEED_TASK -> engine.getDelegatedTask().run();
        case NEED_WRAP -> {
          encryptRecord(ByteBuffer.allocate(0));
          var _ = flush();
        }
        default -> {
          return;
        }
      }
    }
  }

  @Override
  public int write(ByteBuffer source) throws IOException {
    try {
      if (!hasRunOutOfMemory) {
        return encryptAndWrite(source);
      }
    } catch (OutOfMemoryError e) {
      onOutOfMemory();
    }
    throw NO_MEMORY;
  }

  private void onOutOfMemory() {
    hasRunOutOfMemory = true;
    readFailure = NO_MEMORY;
    awaitHeap.run();
  }

  private int encryptAndWrite(ByteBuffer source) throws IOException {
    int start = source.position();
    while (flush()) {
      int consumed = source.position() + unconsumedBytes;
      source.position(consumed);
      unconsumedBytes = 0;
      if (!source.hasRemaining()) {
        break;
      }
      try {
        while (source.hasRemaining() && outgoing.remaining() >= 2 * recordBytes) {
          encryptRecord(source);
        }
      } finally {
        unconsumedBytes = source.position() - consumed;
        source.position(consumed);
      }
    }
    return source.position() - start;
  }

  private void encryptRecord(ByteBuffer source) throws IOException {
    if (engine.wrap(source, outgoing).getStatus() != Status.OK) {
      throw new ClosedChannelException();
    }
  }

  /** Writes what the socket has room for, and returns whether that was all. */
  private boolean flush() throws IOException {
    if (outgoing.position() > 0) {
      try {
        socket.write(outgoing.flip());
      } finally {
        outgoing.compact();
      }
    }
    return outgoing.position() == 0;
  }

  @Override
  public boolean isOpen() {
    return socket.isOpen();
  }

  @Override
  public void close() throws IOException {
    socket.close();
  }
}
