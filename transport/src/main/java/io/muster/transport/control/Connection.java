package io.muster.transport.control;

import static java.util.Objects.requireNonNull;

import io.muster.transport.link.ProvenSocket;
import io.muster.transport.link.Sockets;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import io.muster.transport.wire.Handshake;
import io.muster.transport.wire.SessionKeys;
import io.muster.transport.wire.Signer;
import io.muster.transport.wire.TlsChannel;
import io.muster.transport.wire.Wire;
import io.muster.transport.wire.WireException;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.SocketTimeoutException;
import java.net.StandardSocketOptions;
import java.nio.ByteBuffer;
import java.nio.channels.ByteChannel;
import java.nio.channels.SelectionKey;
import java.nio.channels.SocketChannel;
import java.nio.channels.UnsupportedAddressTypeException;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Queue;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * A TCP connection that carries a {@link Handshake}, then messages: each a 32-bit length, the
 * bytes, and their tag. With encryption, a TLS handshake comes between the two, so that a stranger
 * never sees the certificate. It takes no byte from its stream beyond the item that it is waiting
 * for, so its socket can be {@linkplain #detach detached} between two messages.
 */
public final class Connection implements EventLoop.Selectable {
  /** Is called on the event loop. Throwing {@link WireException} closes the connection. */
  public interface Listener {
    /** Something has answered a dial. It has not proven the secret yet. */
    default void onReached(Connection connection) {}

    /** The other end has proven the secret. Messages may be sent from now on. */
    default void onProven(Connection connection) {}

    /** The other end sent a message. */
    void onMessage(Connection connection, Decoder message);

    /** The connection has ended, or could not be made. Called once. */
    void onClosed(Connection connection, @Nullable Throwable cause);
  }

  private enum State {
    DIALLING,
    OPEN,
    /** It is closed, or has been detached. */
    ENDED
  }

  private static final Duration DIAL_TIMEOUT = Duration.ofSeconds(5);

  /** How long the handshakes may take, on a connection that was dialled or is no stranger's. */
  private static final Duration PROOF_TIMEOUT = Duration.ofSeconds(30);

  /** How many items it reads before the loop's other sockets get their turn. */
  private static final int MAX_READS = 256;

  private final EventLoop loop;
  private final Listener listener;
  private volatile State state = State.DIALLING;

  /** Whether the other end has given its proof. A TLS handshake may still follow. */
  private volatile boolean knowsSecret;

  /** Null until the handshakes have ended. */
  private volatile @Nullable SessionKeys session;

  private volatile @Nullable InetAddress localAddress;
  private volatile @Nullable InetAddress remoteAddress;

  // Only the loop's thread uses the fields below.
  private final Queue<ByteBuffer> unwritten = new ArrayDeque<>();
  private @Nullable SocketChannel socket;
  private @Nullable SelectionKey key;
  private @Nullable Handshake handshake;

  /** Null without encryption, and until the other end has given its proof. */
  private @Nullable TlsChannel tls;

  private boolean dialled;

  /** Takes the next item: a step of the handshake, a message's length, or its bytes and tag. */
  private ByteBuffer item = ByteBuffer.allocate(0);

  private boolean awaitsLength;

  Connection(EventLoop loop, Listener listener) {
    this.loop = loop;
    this.listener = listener;
  }

  void accept(SocketChannel accepted) {
    try {
      adopt(accepted);
      open(false);
    } catch (IOException | Error e) {
      fail(e);
    }
  }

  void dial(InetSocketAddress address) {
    try {
      adopt(SocketChannel.open());
      loop.schedule(DIAL_TIMEOUT, this::failIfDialling);
      if (socket().connect(address)) {
        open(true);
      }
    } catch (IOException | UnsupportedAddressTypeException | Error e) {
      loop.faults().onShortage(e);
      fail(e);
    }
  }

  private void adopt(SocketChannel fresh) throws IOException {
    socket = fresh;
    key = loop.register(fresh, SelectionKey.OP_CONNECT, this);
    fresh.setOption(StandardSocketOptions.TCP_NODELAY, true);
  }

  private SocketChannel socket() {
    return requireNonNull(socket);
  }

  private void failIfDialling() {
    if (state == State.DIALLING) {
      fail(new SocketTimeoutException("no answer"));
    }
  }

  private void open(boolean dialled) throws IOException {
    localAddress = ((InetSocketAddress) socket().getLocalAddress()).getAddress();
    remoteAddress = ((InetSocketAddress) socket().getRemoteAddress()).getAddress();
    state = State.OPEN;
    this.dialled = dialled;
    handshake = new Handshake(loop.secret(), dialled, bytes -> write(ByteBuffer.wrap(bytes)));
    item = ByteBuffer.allocate(handshake.wantedBytes());
    if (dialled) {
      loop.schedule(PROOF_TIMEOUT, this::closeIfUnproven);
      listener.onReached(this);
    }
  }

  @Override
  public void run() {
    try {
      if (state == State.DIALLING && socket().finishConnect()) {
        open(true);
      }
      if (isOpen() && !unwritten.isEmpty()) {
        flush();
      }
      int reads = 0;
      for (; reads < MAX_READS && isOpen() && finishTlsHandshake() && fillItem(); reads++) {
        onItem(item.array());
      }
      if (reads == MAX_READS && tls != null) {
        loop.execute(this); // The selector does not know of what TLS has buffered.
      }
    } catch (IOException | RuntimeException | Error e) {
      fail(e);
    }
  }

  private ByteChannel stream() {
    return tls != null ? tls : socket();
  }

  /** Returns false if a TLS handshake goes on, or if its end has ended this connection. */
  private boolean finishTlsHandshake() throws IOException {
    if (tls != null && !isProven() && tls.shakeHands()) {
      onProven(tls.exportKeys());
    }
    return isOpen() && (tls == null || isProven());
  }

  private void onProven(SessionKeys keys) {
    session = keys;
    awaitsLength = true;
    item = ByteBuffer.allocate(Integer.BYTES);
    listener.onProven(this);
  }

  /** Returns whether the item is whole. */
  private boolean fillItem() throws IOException {
    if (stream().read(item) < 0) {
      end(null);
    }
    return !item.hasRemaining();
  }

  private void onItem(byte[] bytes) throws IOException {
    SessionKeys keys = session;
    if (keys == null) {
      Handshake steps = requireNonNull(handshake);
      SessionKeys proven = steps.take(bytes);
      knowsSecret = proven != null;
      if (proven == null) {
        item = ByteBuffer.allocate(steps.wantedBytes());
      } else if (loop.secret().encrypts()) {
        tls = new TlsChannel(socket(), loop.secret(), dialled, loop.faults()::awaitHeap);
        loop.schedule(PROOF_TIMEOUT, this::closeIfUnproven);
      } else {
        onProven(proven);
      }
    } else if (awaitsLength) {
      awaitsLength = false;
      item = ByteBuffer.allocate(Wire.checkLength(item.getInt(0)) + Signer.TAG_BYTES);
    } else {
      awaitsLength = true;
      item = ByteBuffer.allocate(Integer.BYTES);
      byte[] message = Arrays.copyOf(bytes, bytes.length - Signer.TAG_BYTES);
      if (!keys.verify(message, Arrays.copyOfRange(bytes, message.length, bytes.length))) {
        throw new WireException("a message that was changed on its way");
      }
      listener.onMessage(this, new Decoder(message));
    }
  }

  /** Sends a message, from any thread, unless the connection has ended. */
  public void send(Encoder message) {
    onLoop(new Send(message.toByteArray()));
  }

  /** Signs on the loop, where messages have the order in which they leave. */
  private final class Send implements Runnable {
    private final byte[] message;

    Send(byte[] message) {
      this.message = message;
    }

    @Override
    public void run() {
      SessionKeys keys = session;
      try {
        if (keys != null && isOpen()) {
          ByteBuffer frame = ByteBuffer.allocate(Integer.BYTES + message.length + Signer.TAG_BYTES);
          write(frame.putInt(message.length).put(message).put(keys.sign(message)).flip());
        }
      } catch (OutOfMemoryError e) {
        fail(e); // After a message that was signed and lost, no later tag would be accepted.
      }
    }
  }

  private void write(ByteBuffer bytes) {
    unwritten.add(bytes);
    if (unwritten.size() == 1) {
      flush();
    }
  }

  private void flush() {
    try {
      for (ByteBuffer next; (next = unwritten.peek()) != null; unwritten.remove()) {
        stream().write(next);
        if (next.hasRemaining()) {
          break;
        }
      }
    } catch (IOException e) {
      // The connection stays open until a read fails: what the peer sent last may still be unread.
      unwritten.clear();
    }
    requireNonNull(key)
        .interestOps(SelectionKey.OP_READ | (unwritten.isEmpty() ? 0 : SelectionKey.OP_WRITE));
  }

  private void onLoop(Runnable task) {
    if (loop.isLoopThread()) {
      task.run();
    } else if (state != State.ENDED) {
      loop.execute(task);
    }
  }

  /** Closes the connection, after the messages already sent. */
  public void close() {
    onLoop(this::closeNow);
  }

  @Override
  public void closeNow() {
    end(null);
  }

  private void closeIfUnproven() {
    if (!isProven()) {
      close();
    }
  }

  private void fail(Throwable cause) {
    if (cause instanceof Error) {
      loop.faults().report(cause);
    }
    end(cause);
  }

  private void end(@Nullable Throwable cause) {
    if (state == State.ENDED) {
      return;
    }
    state = State.ENDED;
    if (socket != null) {
      Sockets.close(socket);
    }
    if (loop.isClosed()) {
      listener.onClosed(this, cause);
    } else {
      // Not at once, because the listener may be the caller.
      loop.execute(() -> listener.onClosed(this, cause));
    }
  }

  /**
   * Takes the socket from the event loop. Call it on that loop. The listener hears nothing further.
   */
  public void detach(Consumer<ProvenSocket> recipient) {
    assert unwritten.isEmpty() : "a new socket has room for the handshake and a hello";
    state = State.ENDED;
    requireNonNull(key).cancel();
    if (tls != null) {
      tls.prepareForBulk();
    }
    recipient.accept(new ProvenSocket(socket(), stream(), requireNonNull(session)));
  }

  /** Returns whether the other end has proven the secret, even if messages cannot be sent yet. */
  public boolean knowsSecret() {
    return knowsSecret;
  }

  /** Returns whether the handshakes have ended, so that messages can be sent. */
  public boolean isProven() {
    return session != null;
  }

  boolean isOpen() {
    return state == State.OPEN;
  }

  public InetAddress localAddress() {
    return requireNonNull(localAddress);
  }

  public InetAddress remoteAddress() {
    return requireNonNull(remoteAddress);
  }
}
