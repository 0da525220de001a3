package io.muster.transport.link.shm;

import io.muster.transport.PeerAddress;
import io.muster.transport.host.ShmDirectory;
import io.muster.transport.link.HeapFile;
import io.muster.transport.link.LinkContext;
import io.muster.transport.link.LinkProvider;
import io.muster.transport.link.ProvenSocket;
import io.muster.transport.link.ShmBudget;
import io.muster.transport.link.SocketLink;
import java.io.IOException;
import java.nio.file.Path;
import java.util.HexFormat;
import org.jspecify.annotations.Nullable;

/** Opens {@link ShmLink}s within a host. A rank's address is how the names of its files start. */
public final class ShmProvider implements LinkProvider {
  static final String NAME = HeapFile.TRANSPORT;

  /** A rank with many peers on its host has smaller rings, which together hold about this much. */
  private static final long RINGS_BYTES = 8 << 20;

  /** Returns the free bytes with which this many ranks of one host all get rings to each other. */
  public static long bytesFor(int ranks) {
    return ShmBudget.SPARE_BYTES + (long) ranks * (ranks - 1) * Ring.fileBytes(Ring.MIN_CAPACITY);
  }

  /** Returns the capacity for a new ring. It leaves half the budget for ranks that may join. */
  static int ringCapacity(ShmBudget budget) {
    long each = Math.min(RINGS_BYTES, budget.shareBytes / 2) / Math.max(1, budget.ranks - 1);
    return Integer.highestOneBit(Math.clamp(each, Ring.MIN_CAPACITY, Ring.MAX_CAPACITY));
  }

  @Override
  public long sharedBytesForAllLinks(ShmBudget budget) {
    return (budget.ranks - 1L) * Ring.fileBytes(ringCapacity(budget));
  }

  /** Returns the path of a ring that a process writes. */
  static Path file(PeerAddress writer, long id) {
    return ShmDirectory.folder(writer.addressFor(NAME) + "-" + HexFormat.of().toHexDigits(id));
  }

  @Override
  public String name() {
    return NAME;
  }

  @Override
  public @Nullable String advertise(long incarnation) {
    return ShmDirectory.whyUnavailable() == null ? ShmDirectory.folderName(incarnation) : null;
  }

  @Override
  public boolean reaches(PeerAddress self, PeerAddress peer) {
    return self.host() == peer.host();
  }

  @Override
  public SocketLink open(LinkContext local, PeerAddress peer, ProvenSocket socket)
      throws IOException, Unavailable {
    return new ShmHandshake(socket, local.self(), peer, local.budget().join()).run(local.heap());
  }

  @Override
  public @Nullable String onFallback(PeerAddress self, PeerAddress peer, @Nullable String reason) {
    // Where the system has no such folder, as on macOS, the user can do nothing about it.
    String why =
        reason == null && reaches(self, peer) && ShmDirectory.exists()
            ? ShmDirectory.whyUnavailable()
            : reason;
    return why == null
        ? null
        : "Using TCP within this host, which is slower than shared memory: " + why + ".";
  }
}
