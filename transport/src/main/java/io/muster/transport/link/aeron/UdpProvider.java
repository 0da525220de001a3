package io.muster.transport.link.aeron;

import io.muster.transport.PeerAddress;
import io.muster.transport.link.LinkContext;
import io.muster.transport.link.ProvenSocket;
import io.muster.transport.link.SetupExchange;
import io.muster.transport.link.SocketLink;
import io.muster.transport.link.Sockets;
import java.io.IOException;
import java.net.InetSocketAddress;
import org.jspecify.annotations.Nullable;

/**
 * Opens {@link UdpLink}s. Over the socket, both ends time a few round trips. They then send their
 * UDP port, their number for the link, their longest datagram and their longest term, and later
 * confirm that datagrams have passed. The link has no further use for the socket.
 */
public final class UdpProvider extends AeronProvider<UdpDriver> {
  static final String NAME = "udp";

  private static final int MIN_DATAGRAM_BYTES = 256;
  private static final int TIMED_STEPS = 6;

  /**
   * The timeout, in waits of half a millisecond. Unlike a clock, it stops while this rank is
   * paused.
   */
  private static final int MAX_WAITS = 30_000;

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
    long roundTripNs = timeRoundTrip(new SetupExchange(socket, TIMED_STEPS, () -> {}));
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

  /**
   * Both ends send at once and answer at once, so any two steps take a round trip. The shortest
   * counts, less the two pauses in which the ends may have been waiting.
   */
  private static long timeRoundTrip(SetupExchange exchange) throws IOException {
    long[] stepsNs = new long[TIMED_STEPS];
    long shortestNs = Long.MAX_VALUE;
    for (int step = 0; step < stepsNs.length; step++) {
      exchange.send(step);
      exchange.receive();
      stepsNs[step] = System.nanoTime();
      shortestNs = step < 2 ? shortestNs : Math.min(shortestNs, stepsNs[step] - stepsNs[step - 2]);
    }
    return Math.max(0, shortestNs - 2 * SetupExchange.PAUSE_NS);
  }
}
