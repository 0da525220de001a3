package io.muster.store.cluster;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.transport.control.EventLoop;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Secret;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.List;
import org.junit.jupiter.api.Test;

class DiscoveryTest {
  @Test
  void anAnnouncementThatWasHeldUpInASplitShowsNoSecondStore() throws Exception {
    InetSocketAddress here = new InetSocketAddress(InetAddress.getLoopbackAddress(), 1);
    try (EventLoop loop = new EventLoop(Secret.random());
        Discovery discovery = new Discovery(loop, here, 1, List.of())) {
      var written = IndexReplica.class.getDeclaredField("written");
      written.setAccessible(true);
      written.set(discovery.incarnation().replica, true);
      IndexMember other = new IndexMember(7, new InetSocketAddress(here.getAddress(), 2), 2);
      IndexView earlier =
          new IndexView(discovery.incarnation().membership.view().store(), 1, List.of(other));
      discovery.onAnnouncement(
          new Decoder(new Announcement(other, earlier, true, true, 0, 7).encode().toByteArray()));
      assertThat(discovery.rivalry()).isNull();
    }
  }
}
