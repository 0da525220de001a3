package io.muster.transport.live;

import io.muster.transport.PeerAddress;
import io.muster.transport.link.LinkContext;
import io.muster.transport.link.LinkProvider;
import io.muster.transport.link.SocketLink;
import io.muster.transport.link.tcp.TcpProvider;
import io.muster.transport.wire.SessionKeys;
import java.io.IOException;
import java.lang.System.Logger.Level;
import java.nio.channels.SocketChannel;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.atomic.AtomicBoolean;
import org.jspecify.annotations.Nullable;

/** One rank's transports. It chooses one for each peer, and falls back on TCP. */
final class LinkFactory {
  /** The transports of the rank's policy, the preferred one first. */
  final List<LinkProvider> providers;

  private final AtomicBoolean warned = new AtomicBoolean();

  LinkFactory(List<LinkProvider> providers) {
    this.providers = providers;
  }

  /** Returns the {@link PeerAddress#transports} of this rank. */
  Map<String, String> advertise(long incarnation) {
    Map<String, String> addresses = new TreeMap<>();
    for (LinkProvider provider : providers) {
      String address = provider.advertise(incarnation);
      if (address != null) {
        addresses.put(provider.name(), address);
      }
    }
    return addresses;
  }

  /**
   * Agrees on a link with a peer that is doing the same. It blocks as {@link LinkProvider#open}
   * does.
   */
  SocketLink open(LinkContext local, PeerAddress peer, SocketChannel socket, SessionKeys keys)
      throws IOException {
    LinkProvider provider = choose(local.self(), peer);
    String reason = null;
    try {
      if (provider != null) {
        return provider.open(local, peer, socket, keys);
      }
    } catch (LinkProvider.Unavailable e) {
      reason = e.getMessage();
    }
    String warning = providers.getFirst().onFallback(local.self(), peer, reason);
    if (warning != null && !warned.getAndSet(true)) {
      System.getLogger("io.muster").log(Level.WARNING, warning);
    }
    return new TcpProvider().open(local, peer, socket, keys);
  }

  /** Returns the first transport that both ranks can use, if there is one. */
  @Nullable LinkProvider choose(PeerAddress self, PeerAddress peer) {
    for (LinkProvider provider : providers) {
      if (self.transports().containsKey(provider.name())
          && peer.transports().containsKey(provider.name())
          && provider.reaches(self, peer)) {
        return provider;
      }
    }
    return null;
  }
}
