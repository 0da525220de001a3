package io.muster.transport.link;

import static java.util.Objects.requireNonNull;

import io.muster.transport.PeerAddress;
import java.io.IOException;
import java.nio.channels.SocketChannel;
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
  private int reservedBytes;

  ShmHandshake(SocketChannel socket, PeerAddress self, PeerAddress peer, ShmBudget budget) {
    super(socket, peer);
    this.self = self;
    this.budget = budget;
  }

  @Override
  Offer offer() throws IOException {
    int capacity = budget.ringCapacity();
    int bytes = Ring.fileBytes(capacity);
    budget.reserve(bytes, new ShmBudget.Need(0, bytes));
    reservedBytes = bytes;
    out = Ring.create(SharedMemory.file(self, peer.incarnation()), capacity);
    return new Offer(capacity, 0);
  }

  @Override
  void attach(Offer theirs) throws IOException {
    in = new Ring(SharedMemory.file(peer, self.incarnation()), theirs.first());
  }

  @Override
  SameHostLink link() {
    SameHostLink link =
        new ShmLink(
            requireNonNull(out), requireNonNull(in), new ShmBuffers(self, peer, budget), socket);
    out = null;
    in = null;
    reservedBytes = 0;
    return link;
  }

  @Override
  public void close() {
    SharedMemory.delete(SharedMemory.file(self, peer.incarnation()));
    Stream.of(out, in).filter(Objects::nonNull).forEach(Ring::close);
    budget.refund(reservedBytes);
  }
}
