package io.muster.transport.link.shm;

import static java.util.Objects.requireNonNull;

import io.muster.transport.PeerAddress;
import io.muster.transport.host.ShmDirectory;
import io.muster.transport.link.ProvenSocket;
import io.muster.transport.link.SameHostHandshake;
import io.muster.transport.link.SameHostLink;
import io.muster.transport.link.ShmBudget;
import java.io.IOException;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * An attempt at a {@link ShmLink}. A ring's file is deleted once both ends have mapped it, so a
 * rank that is killed later leaves nothing behind.
 */
final class ShmHandshake extends SameHostHandshake {
  private final PeerAddress self;
  private final ShmBudget budget;
  private @Nullable Ring out;
  private @Nullable Ring in;

  /** What has been taken from the budget, and not passed on to a link. */
  private int reservedBytes;

  ShmHandshake(ProvenSocket socket, PeerAddress self, PeerAddress peer, ShmBudget budget) {
    super(socket, peer, () -> {});
    this.self = self;
    this.budget = budget;
  }

  @Override
  protected Offer offer() throws IOException {
    int capacity = ShmProvider.ringCapacity(budget);
    int bytes = Ring.fileBytes(capacity);
    budget.reserve(bytes, (bytes >> 10) + " KiB");
    reservedBytes = bytes;
    out = Ring.create(ShmProvider.file(self, peer.incarnation()), capacity);
    return new Offer(capacity, 0);
  }

  @Override
  protected void attach(Offer theirs) throws IOException {
    in = new Ring(ShmProvider.file(peer, self.incarnation()), theirs.first());
  }

  @Override
  protected SameHostLink link() {
    SameHostLink link = new ShmLink(requireNonNull(out), requireNonNull(in), peer, budget);
    out = null;
    in = null;
    reservedBytes = 0;
    return link;
  }

  @Override
  protected void cleanUp() {
    ShmDirectory.release(ShmProvider.file(self, peer.incarnation()));
    Stream.of(out, in).filter(Objects::nonNull).forEach(Ring::close);
    budget.refund(reservedBytes);
  }
}
