package io.muster.transport.link.aeron;

import io.muster.transport.PeerAddress;
import io.muster.transport.host.ShmDirectory;
import io.muster.transport.link.LinkContext;
import io.muster.transport.link.ProvenSocket;
import io.muster.transport.link.ShmBudget;
import io.muster.transport.link.SocketLink;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/** Opens {@link IpcLink}s within a host. A rank's address is the name of its driver's folder. */
public final class IpcProvider extends AeronProvider<IpcDriver> {
  static final String NAME = "ipc";

  private static final String NO_SHARED_MEMORY =
      "the two ranks share no memory. Run them on one host with the same transport, or use auto";

  @Override
  public String name() {
    return NAME;
  }

  @Override
  public String advertise(long incarnation) {
    return ShmDirectory.folderName(incarnation);
  }

  @Override
  public boolean reaches(PeerAddress self, PeerAddress peer) {
    return self.host() == peer.host();
  }

  @Override
  public long sharedBytesForAllLinks(ShmBudget budget) {
    return AeronDriver.DRIVER_BYTES + (budget.ranks - 1) * IpcDriver.LINK_BYTES;
  }

  @Override
  IpcDriver startDriver(LinkContext local) throws IOException {
    return new IpcDriver(local.self().addressFor(NAME), local.budget().join());
  }

  @Override
  public SocketLink open(LinkContext local, PeerAddress peer, ProvenSocket socket)
      throws IOException, Unavailable {
    return new IpcHandshake(socket, peer, this, local).run(local.heap());
  }

  @Override
  public String onFallback(PeerAddress self, PeerAddress peer, @Nullable String reason)
      throws IOException {
    throw new IOException(
        "the transport is ipc, but " + (reason != null ? reason : NO_SHARED_MEMORY));
  }
}
