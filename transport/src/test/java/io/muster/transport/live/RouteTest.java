package io.muster.transport.live;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.transport.PeerAddress;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;

class RouteTest {
  private final List<Route> requests = new ArrayList<>();
  private final Route route =
      new Route(PeerAddress.inMemory(1, 1), PeerAddress.inMemory(2, 2), requests::add);

  @Test
  void aLinkIsAskedForOnce() {
    route.request();
    route.request();

    assertThat(requests).containsExactly(route);
    assertThat(route.state()).isEqualTo(Route.State.REQUESTED);
  }

  @Test
  void aHandshakeThatThePeerBeganIsTheOnlyOne() {
    assertThat(route.advanceTo(Route.State.OPENING)).isTrue();
    route.request();

    assertThat(requests).isEmpty();
    assertThat(route.advanceTo(Route.State.OPENING)).isFalse();
  }

  @Test
  void aFailedHandshakeBecomesTheFaultOfTheMux() {
    route.advanceTo(Route.State.OPENING);
    route.onFailed("no room");
    assertThat(route.mux.fault()).isNull();

    route.adopt(null);
    assertThat(route.mux.fault()).isEqualTo("no room");
    assertThat(route.state()).isEqualTo(Route.State.ADOPTED);
  }

  @Test
  void aRetiredRouteIsNeverOpened() {
    route.retire();
    route.request();

    assertThat(requests).isEmpty();
    assertThat(route.advanceTo(Route.State.OPENING)).isFalse();
    assertThat(route.onSocket(null)).isFalse();
  }
}
