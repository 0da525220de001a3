package io.muster.store.net;

import io.muster.formats.Payload;
import io.muster.transport.link.ProvenSocket;
import io.muster.transport.link.Sockets;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.io.Closeable;
import java.io.EOFException;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.net.InetAddress;
import java.net.SocketTimeoutException;
import java.net.StandardSocketOptions;
import java.nio.ByteBuffer;
import java.nio.channels.ByteChannel;
import java.nio.channels.CancelledKeyException;
import java.nio.channels.ClosedSelectorException;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.SocketChannel;
import java.time.Duration;
import jdk.net.ExtendedSocketOptions;
import org.jspecify.annotations.Nullable;

/**
 * An authenticated connection between two of the store's processes, for length-prefixed messages
 * and raw bytes. One thread uses it at a time, but any thread may close it. Its calls block, and
 * unlike with a blocking channel, an interrupt does not close it.
 */
public final class DataConnection implements Closeable {
  /** The longest message. The longest real one lists all the tensors of a published version. */
  private static final int MAX_MESSAGE_BYTES = 128 << 20;

  /**
   * The size of the bounce buffer: small enough to stay in the CPU's cache between the copy in and
   * the copy out.
   */
  private static final int BOUNCE_BYTES = 256 << 10;

  /** The most bytes to wrap in one {@link ByteBuffer}, whose size is an {@code int}. */
  private static final int MAX_TRANSFER_BYTES = 1 << 30;

  private final SocketChannel socket;
  private final ByteChannel stream;
  private final Selector selector;
  private final SelectionKey key;

  /** How long the other end may stall. Zero means for as long as its host answers keep-alives. */
  private long timeoutMs;

  /**
   * Native memory for bytes that the socket cannot reach directly. It is allocated on first use.
   */
  private @Nullable MemorySegment bounce;

  /** Takes ownership of a non-blocking socket. */
  DataConnection(ProvenSocket proven) throws IOException {
    socket = proven.channel();
    stream = proven.stream();
    selector = Selector.open();
    try {
      socket
          .setOption(StandardSocketOptions.TCP_NODELAY, true)
          .setOption(StandardSocketOptions.SO_KEEPALIVE, true);
      if (socket.supportedOptions().contains(ExtendedSocketOptions.TCP_KEEPIDLE)) {
        socket
            .setOption(ExtendedSocketOptions.TCP_KEEPIDLE, 10)
            .setOption(ExtendedSocketOptions.TCP_KEEPINTERVAL, 3)
            .setOption(ExtendedSocketOptions.TCP_KEEPCOUNT, 3);
      }
      key = socket.register(selector, 0);
    } catch (IOException e) {
      close();
      throw e;
    }
  }

  public void setTimeout(Duration timeout) {
    timeoutMs = Math.max(1, timeout.toMillis());
  }

  public InetAddress localAddress() {
    return socket.socket().getLocalAddress();
  }

  /** Returns whether a connection that is between requests has ended, or been reset. */
  boolean isBroken() {
    try {
      return stream.read(ByteBuffer.allocate(1)) != 0;
    } catch (IOException e) {
      return true;
    }
  }

  public void send(Encoder message) throws IOException {
    byte[] bytes = message.toByteArray();
    ByteBuffer framed = ByteBuffer.allocate(Integer.BYTES + bytes.length);
    transfer(framed.putInt(bytes.length).put(bytes).flip(), true);
  }

  public Decoder receive() throws IOException {
    int length = transfer(ByteBuffer.allocate(Integer.BYTES), false).getInt(0);
    if (length < 0 || length > MAX_MESSAGE_BYTES) {
      throw new IOException("a message of " + length + " bytes; the limit is " + MAX_MESSAGE_BYTES);
    }
    return new Decoder(transfer(ByteBuffer.allocate(length), false).array());
  }

  /** Sends a request, and returns its answer. */
  public Decoder request(Encoder request) throws IOException {
    send(request);
    return receive();
  }

  /** Sends native memory. */
  public void write(MemorySegment source) throws IOException {
    transfer(source, true);
  }

  public void write(Payload source) throws IOException {
    for (long done = 0; done < source.size(); done += BOUNCE_BYTES) {
      MemorySegment chunk = bounce(source.size() - done);
      source.read(done, chunk);
      transfer(chunk, true);
    }
  }

  /** Fills heap or native memory with raw bytes. */
  public void read(MemorySegment target) throws IOException {
    if (target.isNative()) {
      transfer(target, false);
      return;
    }
    for (long done = 0; done < target.byteSize(); done += BOUNCE_BYTES) {
      MemorySegment chunk = bounce(target.byteSize() - done);
      transfer(chunk, false);
      target.asSlice(done).copyFrom(chunk);
    }
  }

  private MemorySegment bounce(long wanted) {
    if (bounce == null) {
      bounce = Arena.ofAuto().allocate(BOUNCE_BYTES, 64);
    }
    return bounce.asSlice(0, Math.min(wanted, BOUNCE_BYTES));
  }

  private void transfer(MemorySegment memory, boolean sending) throws IOException {
    for (long done = 0; done < memory.byteSize(); done += MAX_TRANSFER_BYTES) {
      long length = Math.min(memory.byteSize() - done, MAX_TRANSFER_BYTES);
      transfer(memory.asSlice(done, length).asByteBuffer(), sending);
    }
  }

  private ByteBuffer transfer(ByteBuffer bytes, boolean sending) throws IOException {
    int end = bytes.limit();
    while (bytes.position() < end) {
      // The JDK passes a heap buffer through a native one of the same size, which it then keeps.
      bytes.limit(bytes.isDirect() ? end : Math.min(end, bytes.position() + BOUNCE_BYTES));
      int moved = sending ? stream.write(bytes) : stream.read(bytes);
      if (moved < 0) {
        throw new EOFException("the connection has ended");
      }
      if (moved == 0) {
        await(sending ? SelectionKey.OP_WRITE : SelectionKey.OP_READ);
      }
    }
    return bytes;
  }

  private void await(int operation) throws IOException {
    try (var _ = DeferredInterrupt.begin()) {
      key.interestOps(operation);
      // The second look is for a process that was paused for the whole timeout.
      if (selector.select(_ -> {}, timeoutMs) == 0
          && selector.selectNow(_ -> {}) == 0
          && !Thread.currentThread().isInterrupted()) {
        throw selector.isOpen()
            ? new SocketTimeoutException("no answer")
            : new EOFException("the connection was closed");
      }
    } catch (ClosedSelectorException | CancelledKeyException e) {
      throw new IOException("the connection was closed", e);
    }
  }

  @Override
  public void close() {
    Sockets.close(selector);
    Sockets.close(socket);
  }
}
