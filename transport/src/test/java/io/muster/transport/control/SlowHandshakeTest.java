package io.muster.transport.control;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.transport.CpuSet;
import io.muster.transport.ListenAddress;
import io.muster.transport.PeerAddress;
import io.muster.transport.PortRange;
import io.muster.transport.link.ProvenSocket;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Handshake;
import io.muster.transport.wire.Secret;
import io.muster.transport.wire.TlsChannel;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;

/** The test is a peer that has proved the secret, and is slow with the TLS handshake. */
class SlowHandshakeTest {
  private final Secret secret =
      Secret.from(Map.of("MUSTER_SECRET", "a test", "MUSTER_ENCRYPT", "1"));
  private final CompletableFuture<Boolean> proven = new CompletableFuture<>();

  private final class Server implements Connection.Listener {
    @Override
    public void onProven(Connection connection) {
      proven.complete(true);
    }

    @Override
    public void onMessage(Connection connection, Decoder message) {}

    @Override
    public void onClosed(Connection connection, Throwable cause) {}
  }

  @Test
  void aSlowTlsHandshakeOutlivesAStrangerThatCameLater() throws IOException {
    try (EventLoop loop = new EventLoop(secret)) {
      InetSocketAddress address =
          loop.listen(InetAddress.getLoopbackAddress(), PortRange.ANY, new Server()).address();
      try (SocketChannel slow = SocketChannel.open(address)) {
        prove(slow, true);
        try (SocketChannel stranger = SocketChannel.open(address)) {
          stranger.socket().getInputStream().readAllBytes();
        }
        TlsChannel tls = new TlsChannel(slow, secret, true, () -> {});
        assertThat(tls.shakeHands()).isTrue();
        assertThat(proven.join()).isTrue();
      }
    }
  }

  private static final class Unconcerned implements ControlPlane.Listener {
    @Override
    public void onConnected(PeerAddress peer) {}

    @Override
    public void onMessage(PeerAddress peer, Decoder message) {}

    @Override
    public void onDisconnected(long peer, boolean refused) {}

    @Override
    public void onDataSocket(PeerAddress peer, ProvenSocket socket) {}
  }

  /** On loopback a dial is waiting to be accepted as soon as the loop has made it. */
  @Test
  void aSlowPeerIsNotDialledASecondTime() throws IOException {
    InetAddress loopback = InetAddress.getLoopbackAddress();
    try (EventLoop loop = new EventLoop(secret);
        ServerSocketChannel port =
            ServerSocketChannel.open().bind(new InetSocketAddress(loopback, 0))) {
      PeerAddress peer =
          new PeerAddress(
              2, loopback, port.socket().getLocalPort(), 0, 0, 0, CpuSet.ofFirst(1), Map.of());
      ControlPlane control =
          new ControlPlane(
              loop,
              new ListenAddress(loopback, loopback),
              PortRange.ANY,
              () -> PeerAddress.inMemory(1, 0),
              new Unconcerned());
      control.connect(peer);
      try (SocketChannel slow = port.accept()) {
        prove(slow, false);
        assertThat(slow.socket().getInputStream().read()).as("its ClientHello").isPositive();
        control.reconnect(peer);
        CompletableFuture.runAsync(() -> {}, loop::execute).join();
        port.configureBlocking(false);
        assertThat(port.accept()).isNull();
      }
    }
  }

  private void prove(SocketChannel socket, boolean dialled) throws IOException {
    ByteArrayOutputStream out = new ByteArrayOutputStream();
    Handshake handshake = new Handshake(secret, dialled, out::writeBytes);
    do {
      out.writeTo(socket.socket().getOutputStream());
      out.reset();
    } while (handshake.take(socket.socket().getInputStream().readNBytes(handshake.wantedBytes()))
        == null);
    out.writeTo(socket.socket().getOutputStream());
  }
}
