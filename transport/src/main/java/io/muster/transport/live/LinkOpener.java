package io.muster.transport.live;

import io.muster.core.internal.Threads;
import io.muster.transport.Contact;
import io.muster.transport.link.LinkFactory;
import io.muster.transport.link.SocketLink;
import io.muster.transport.link.Sockets;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import io.muster.transport.wire.Wire;
import io.muster.transport.wire.WireException;
import java.io.DataInputStream;
import java.io.IOException;
import java.lang.System.Logger;
import java.lang.System.Logger.Level;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Opens data links in the background. Of two processes the one with the lower incarnation dials,
 * and says who it is and whom it wants. Each handshake has a thread, which ends with it.
 */
final class LinkOpener implements AutoCloseable {
  /** Hears of handshakes, on their threads. */
  interface Listener {
    /** A peer has dialled. Returns whether to go on. */
    boolean onDialled(Contact peer, SocketChannel socket);

    void onOpened(Contact peer, SocketLink link);

    void onFailed(Contact peer, String reason);
  }

  private static final Logger LOG = System.getLogger("io.muster");
  private static final int HELLO_TIMEOUT_MS = 60_000;
  private static final int MAX_HELLO_BYTES = 256;

  private final ServerSocketChannel server;
  private final Contact self;
  private final LinkFactory factory;
  private final Listener listener;
  private final Thread acceptor = Threads.daemon("accept", this::accept);
  private final Map<SocketChannel, Thread> handshakes = new ConcurrentHashMap<>();

  LinkOpener(ServerSocketChannel server, Contact self, LinkFactory factory, Listener listener) {
    this.server = server;
    this.self = self;
    this.factory = factory;
    this.listener = listener;
  }

  void start() {
    acceptor.start();
  }

  /** Starts to open a link. Closing the returned socket gives up. */
  SocketChannel dial(Contact peer) throws IOException {
    SocketChannel socket = SocketChannel.open();
    spawn(socket, () -> open(socket, peer, true));
    return socket;
  }

  private void accept() {
    while (server.isOpen()) {
      try {
        SocketChannel socket = server.accept();
        spawn(socket, () -> answer(socket));
      } catch (IOException e) {
        if (server.isOpen()) {
          LOG.log(Level.WARNING, "Could not accept a data connection.", e);
          Threads.pause(Duration.ofSeconds(1));
        }
      }
    }
  }

  private void spawn(SocketChannel socket, Runnable handshake) {
    handshakes.values().removeIf(thread -> thread.getState() == Thread.State.TERMINATED);
    Thread thread = Threads.daemon("link", handshake);
    handshakes.put(socket, thread);
    thread.start();
  }

  private void answer(SocketChannel socket) {
    try {
      Contact peer = readHello(socket);
      if (listener.onDialled(peer, socket)) {
        open(socket, peer, false);
        return;
      }
    } catch (IOException | WireException e) {
      LOG.log(Level.DEBUG, "Dropped a stray data connection.", e);
    }
    Sockets.close(socket);
  }

  private void open(SocketChannel socket, Contact peer, boolean dialling) {
    try {
      if (dialling) {
        socket.connect(new InetSocketAddress(peer.address(), peer.dataPort()));
        writeHello(socket, peer);
      }
      listener.onOpened(peer, factory.open(socket, peer));
    } catch (IOException | RuntimeException e) {
      Sockets.close(socket);
      listener.onFailed(peer, e.getMessage() != null ? e.getMessage() : e.toString());
    }
  }

  private void writeHello(SocketChannel socket, Contact peer) throws IOException {
    Encoder hello = new Encoder().putLong(peer.incarnation());
    self.encode(hello);
    socket.write(
        ByteBuffer.wrap(
            new Encoder().putLong(Wire.greeting()).putBytes(hello.toByteArray()).toByteArray()));
  }

  private Contact readHello(SocketChannel socket) throws IOException {
    socket.socket().setSoTimeout(HELLO_TIMEOUT_MS);
    DataInputStream in = new DataInputStream(socket.socket().getInputStream());
    Wire.checkGreeting(in.readLong());
    int length = new Decoder(in.readNBytes(Integer.BYTES)).getInt(0, MAX_HELLO_BYTES);
    Decoder hello = new Decoder(in.readNBytes(length));
    if (hello.getLong() != self.incarnation()) {
      throw new WireException("a hello for another process");
    }
    return Contact.decode(hello);
  }

  /** Ends every handshake, and waits for the threads. */
  @Override
  public void close() {
    Sockets.close(server);
    Threads.join(acceptor);
    factory.cancel();
    handshakes.keySet().forEach(Sockets::close);
    handshakes.values().forEach(Threads::join);
  }
}
