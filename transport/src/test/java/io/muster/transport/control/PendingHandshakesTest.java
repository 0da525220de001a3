package io.muster.transport.control;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.transport.PortRange;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Handshake;
import io.muster.transport.wire.Secret;
import io.muster.transport.wire.TlsChannel;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.channels.SocketChannel;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;

class PendingHandshakesTest {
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
        prove(slow);
        try (SocketChannel stranger = SocketChannel.open(address)) {
          stranger.socket().getInputStream().readAllBytes();
        }
        TlsChannel tls = new TlsChannel(slow, secret, true, () -> {});
        assertThat(tls.shakeHands()).isTrue();
        assertThat(proven.join()).isTrue();
      }
    }
  }

  private void prove(SocketChannel socket) throws IOException {
    ByteArrayOutputStream out = new ByteArrayOutputStream();
    Handshake handshake = new Handshake(secret, true, out::writeBytes);
    do {
      out.writeTo(socket.socket().getOutputStream());
      out.reset();
    } while (handshake.take(socket.socket().getInputStream().readNBytes(handshake.wantedBytes()))
        == null);
  }
}
