package io.muster.transport.live;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.transport.PeerAddress;
import io.muster.transport.link.ProvenSocket;
import io.muster.transport.link.Sockets;
import io.muster.transport.link.tcp.TcpLink;
import java.io.IOException;
import java.nio.channels.Selector;
import java.nio.channels.SocketChannel;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

class RouteTest {
  private final List<Route> waits = new ArrayList<>();
  private final Route route =
      new Route(PeerAddress.inMemory(1, 1), PeerAddress.inMemory(2, 2), waits::add);
  private final List<ProvenSocket> sockets = new ArrayList<>();
  private Selector selector;

  @BeforeEach
  void openSelector() throws IOException {
    selector = Selector.open();
  }

  @AfterEach
  void close() throws IOException {
    route.retire();
    route.free();
    sockets.forEach(Sockets::close);
    selector.close();
  }

  private ProvenSocket socket() throws IOException {
    SocketChannel channel = SocketChannel.open();
    sockets.add(new ProvenSocket(channel, channel, null));
    sockets.getLast().channel().configureBlocking(false);
    return sockets.getLast();
  }

  private void connect() throws IOException {
    route.request();
    ProvenSocket socket = socket();
    assertThat(route.onDialled(route.startDial(), socket)).isTrue();
    if (!route.hasLink()) {
      route.keepLink(new TcpLink(() -> {}));
    }
    route.onOpened(socket);
    route.update(selector);
  }

  @Test
  void aLinkIsAskedForOnce() {
    route.request();
    route.request();
    route.onDialRequest(0);
    assertThat(waits).containsExactly(route);
    assertThat(route.startDial()).isEqualTo(1);
    assertThat(route.startDial()).isZero();
  }

  @Test
  void aBrokenHandshakeIsTriedAgainAndItsLinkIsNotUsed() throws IOException {
    ProvenSocket socket = socket();
    route.onAccepted(socket);
    route.keepLink(new TcpLink(() -> {}));
    route.onHandshakeFailed(socket, "reset", true);
    route.update(selector);
    assertThat(route.state()).isEqualTo(Route.State.WAITING);
    assertThat(route.hasLink()).isTrue();
    assertThat(route.mux.isOpen()).isFalse();
    assertThat(route.mux.fault()).isNull();
    assertThat(route.mux.whyDisconnected()).isEqualTo("reset");
  }

  @Test
  void aHandshakeThatCannotSucceedBecomesTheFaultOfTheMux() throws IOException {
    ProvenSocket socket = socket();
    route.onAccepted(socket);
    route.onHandshakeFailed(socket, "no room", false);
    route.update(selector);
    assertThat(route.mux.fault()).isEqualTo("no room");
    assertThat(route.onAccepted(socket())).isFalse();
  }

  @Test
  void aNewSocketEndsTheHandshakeOnTheLast() throws IOException {
    ProvenSocket first = socket();
    route.onAccepted(first);
    route.onAccepted(socket());
    assertThat(first.channel().isOpen()).isFalse();
    route.onHandshakeFailed(first, "closed", false);
    assertThat(route.state()).isEqualTo(Route.State.OPENING);
  }

  @Test
  void aRequestForASocketThatHasBeenReplacedIsIgnored() throws IOException {
    connect();
    route.onDialRequest(1);
    assertThat(route.state()).isEqualTo(Route.State.WAITING);
    connect();
    assertThat(sockets.getFirst().channel().isOpen()).isFalse();
    route.onDialRequest(1);
    assertThat(route.state()).isEqualTo(Route.State.CONNECTED);
  }

  @Test
  void aLinkThatTheMuxHasUsedIsNeverReplaced() throws IOException {
    connect();
    assertThatThrownBy(route::discardLink).isInstanceOf(IOException.class);
  }

  @Test
  void aDialThatIsNeverAnsweredIsGivenUp() throws IOException {
    route.request();
    int serial = route.startDial();
    route.expire(System.nanoTime() + 10, 5, 5);
    assertThat(route.state()).isEqualTo(Route.State.WAITING);
    assertThat(route.onDialled(serial, socket())).isFalse();
  }

  @Test
  void aRetiredRouteIsNeverOpened() throws IOException {
    route.retire();
    route.request();
    route.onDialRequest(5);
    assertThat(waits).isEmpty();
    assertThat(route.onAccepted(socket())).isFalse();
  }

  /** A flood of them would hold up the heartbeats, which share their thread. */
  @Test
  void wakeUpsAreSpacedButNoneIsLost() {
    long nowNs = System.nanoTime();
    long intervalNs = Route.WAKE_UP_INTERVAL_NS;
    assertThat(route.planWakeUp(nowNs)).isZero();
    assertThat(route.planWakeUp(nowNs + 1)).isEqualTo(intervalNs - 1);
    assertThat(route.planWakeUp(nowNs + 2)).isNegative();
    assertThat(route.planWakeUp(nowNs + 2 * intervalNs)).isZero();
  }
}
