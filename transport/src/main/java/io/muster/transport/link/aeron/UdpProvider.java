package io.muster.transport.link.aeron;

import io.muster.transport.PeerAddress;
import io.muster.transport.link.LinkContext;
import io.muster.transport.link.NativeSockets;
import io.muster.transport.link.ProvenSocket;
import io.muster.transport.link.SetupExchange;
import io.muster.transport.link.SocketLink;
import io.muster.transport.link.Sockets;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Opens {@link UdpLink}s. Over the socket, both ends send their UDP port, their number for the
 * link, their longest datagram and their longest term, and later confirm that datagrams have
 * passed. The link has no further use for the socket.
 */
public final class UdpProvider extends AeronProvider<UdpDriver> {
  static final String NAME = "udp";

  private static final int MIN_DATAGRAM_BYTES = 256;

  private static final long CONNECT_TIMEOUT_NS = TimeUnit.SECONDS.toNanos(15);

  @Override
  public String name() {
    return NAME;
  }

  @Override
  UdpDriver startDriver(LinkContext local) throws IOException {
    return new UdpDriver(local);
  }

  @Override
  public String onFallback(PeerAddress self, PeerAddress peer, @Nullable String reason) {
    return "Using TCP to a rank whose transport is not udp. Give every rank the same transport.";
  }

  @Override
  public SocketLink open(LinkContext local, PeerAddress peer, ProvenSocket socket)
      throws IOException {
    UdpDriver driver = driver(local);
    long roundTripNs = NativeSockets.roundTripNs(socket.channel());
    SetupExchange exchange = new SetupExchange(socket, 5, driver::runOnce);
    int number = driver.nextNumber();
    int datagramBytes = UdpDriver.datagramBytes(socket.channel().socket().getLocalAddress());
    int termBytes = driver.reserveTerm(roundTripNs);

    UdpLink link = null;
    try {
      exchange.send(driver.socket.port());
      exchange.send(number);
      exchange.send(datagramBytes);
      exchange.send(termBytes);
      InetSocketAddress address = local.listenAddress().locate(peer.ip(), exchange.receive());
      UdpSocket.Peer farEnd =
          new UdpSocket.Peer(
              address,
              exchange.receive(),
              Math.max(MIN_DATAGRAM_BYTES, Math.min(datagramBytes, exchange.receive()) & -32),
              socket.keys().datagrams(true),
              socket.keys().datagrams(false));
      termBytes = driver.agreeOnTerm(termBytes, exchange.receive());
      link = driver.open(number, farEnd, termBytes, roundTripNs);
      while (!link.isConnected()) {
        if (exchange.waitedNs() >= CONNECT_TIMEOUT_NS) {
          throw new IOException(
              "TCP reaches it, but no datagrams pass between UDP port %d here and %s. Open those ports (MUSTER_PORT_RANGE chooses them), or use the transport tcp"
                  .formatted(
                      driver.socket.port(),
                      Sockets.format(address.getHostString(), address.getPort())));
        }
        exchange.idle();
      }
      exchange.send(1);
      exchange.receive();
      return link;
    } catch (IOException | RuntimeException e) {
      if (link != null) {
        link.close();
      } else {
        driver.release(number, termBytes);
      }
      throw e;
    }
  }
}
