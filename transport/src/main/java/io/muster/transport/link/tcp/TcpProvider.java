package io.muster.transport.link.tcp;

import io.muster.transport.PeerAddress;
import io.muster.transport.link.LinkContext;
import io.muster.transport.link.LinkProvider;
import io.muster.transport.link.ProvenSocket;
import io.muster.transport.link.SocketLink;

/** Makes the socket itself the link. */
public final class TcpProvider implements LinkProvider {
  static final String NAME = "tcp";

  @Override
  public String name() {
    return NAME;
  }

  @Override
  public SocketLink open(LinkContext local, PeerAddress peer, ProvenSocket socket) {
    return new TcpLink(local.selector()::wakeup);
  }
}
