package io.muster.transport.live;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.transport.CpuSet;
import io.muster.transport.PeerAddress;
import io.muster.transport.link.LinkProvider;
import io.muster.transport.link.ShmBudget;
import java.io.IOException;
import java.net.InetAddress;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

class LinkPolicyTest {
  /** A result is a transport, "tcp!" for TCP with a warning, or "fails". */
  @ParameterizedTest
  @CsvSource({
    // own policy, peer's policy, on one host, on two
    "AUTO, AUTO, shm, tcp", "AUTO, IPC, shm, tcp", "AUTO, UDP, tcp, tcp", "AUTO, TCP, tcp, tcp",
    "IPC, AUTO, shm, fails", "IPC, IPC, ipc, fails", "IPC, UDP, fails, fails",
        "IPC, TCP, fails, fails",
    "UDP, AUTO, tcp!, tcp!", "UDP, IPC, tcp!, tcp!", "UDP, UDP, udp, udp", "UDP, TCP, tcp!, tcp!",
    "TCP, AUTO, tcp, tcp", "TCP, IPC, tcp, tcp", "TCP, UDP, tcp, tcp", "TCP, TCP, tcp, tcp"
  })
  void twoPoliciesChooseALink(LinkPolicy own, LinkPolicy theirs, String near, String far) {
    assertThat(result(own, address(theirs, 1))).isEqualTo(near);
    assertThat(result(own, address(theirs, 2))).isEqualTo(far);
  }

  @ParameterizedTest
  @EnumSource
  void bothEndsChooseAlike(LinkPolicy own) {
    for (LinkPolicy theirs : LinkPolicy.values()) {
      for (int host = 1; host <= 2; host++) {
        PeerAddress self = address(own, 1);
        PeerAddress peer = address(theirs, host);
        assertThat(chosen(own, self, peer)).isEqualTo(chosen(theirs, peer, self));
      }
    }
  }

  @Test
  void sharedMemoryThatFailsIsAWarningUnderAutoAndAnErrorUnderIpc() throws IOException {
    PeerAddress self = address(LinkPolicy.AUTO, 1);
    assertThat(LinkPolicy.AUTO.newProviders().getFirst().onFallback(self, self, "no room"))
        .isEqualTo("Using TCP within this host, which is slower than shared memory: no room.");
    assertThatThrownBy(
            () -> LinkPolicy.IPC.newProviders().getFirst().onFallback(self, self, "no room"))
        .hasMessage("the transport is ipc, but no room");
  }

  private static String result(LinkPolicy policy, PeerAddress peer) {
    PeerAddress self = address(policy, 1);
    if (LinkOpener.choose(policy.newProviders(), self, peer) != null) {
      return chosen(policy, self, peer);
    }
    try {
      return policy.newProviders().getFirst().onFallback(self, peer, null) == null ? "tcp" : "tcp!";
    } catch (IOException e) {
      assertThat(e)
          .hasMessageStartingWith("the transport is ipc, but the two ranks share no memory.");
      return "fails";
    }
  }

  private static String chosen(LinkPolicy policy, PeerAddress self, PeerAddress peer) {
    LinkProvider provider = LinkOpener.choose(policy.newProviders(), self, peer);
    return provider == null ? "tcp" : provider.name();
  }

  private static PeerAddress address(LinkPolicy policy, long host) {
    return new PeerAddress(
        1,
        InetAddress.getLoopbackAddress(),
        1,
        host,
        host,
        0,
        CpuSet.ofFirst(1),
        policy.advertise(1));
  }

  @Test
  void aeronKeepsRoomForItsDriverAndItsLogs() {
    assertThat(LinkPolicy.IPC.sharedBytesForAllLinks().applyAsLong(new ShmBudget(256 << 20, 9, 9)))
        .isGreaterThan(18 << 20);
  }
}
