package io.muster.transport.link;

import io.muster.transport.ListenAddress;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.SessionKeys;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.channels.SocketChannel;

/**
 * One end's attempt at a {@link UdpLink}. Both say where they listen, what they call the link and
 * how long a datagram may be, and then that datagrams have passed. The socket has no further use.
 */
final class UdpHandshake {
  private static final int MIN_DATAGRAM_BYTES = 256;

  /** Counted in waits of half a millisecond, so that time in which this rank is paused is not. */
  private static final int MAX_WAITS = 30_000;

  private UdpHandshake() {}

  static UdpLink run(
      UdpDriver driver,
      SocketChannel socket,
      SessionKeys session,
      ListenAddress listenAddress,
      PeerAddress peer)
      throws IOException {
    SetupExchange exchange = new SetupExchange(socket, 4, driver::runOnce);
    int number = driver.nextNumber();
    int datagramBytes = UdpDriver.datagramBytes(socket.socket().getLocalAddress());
    exchange.send(driver.socket.port());
    exchange.send(number);
    exchange.send(datagramBytes);
    InetSocketAddress address = listenAddress.locate(peer.ip(), exchange.receive());
    UdpLink link =
        driver.open(
            number,
            new UdpSocket.Peer(
                address, exchange.receive(), session.datagrams(true), session.datagrams(false)),
            Math.max(MIN_DATAGRAM_BYTES, Math.min(datagramBytes, exchange.receive()) & -32));
    try {
      for (int waits = 0; !link.isConnected(); waits++) {
        if (waits == MAX_WAITS) {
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
      socket.close();
      return link;
    } catch (IOException | RuntimeException e) {
      link.close();
      throw e;
    }
  }
}
