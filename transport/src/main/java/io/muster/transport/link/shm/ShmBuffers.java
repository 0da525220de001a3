package io.muster.transport.link.shm;

import io.muster.transport.PeerAddress;
import io.muster.transport.SharedBuffer;
import io.muster.transport.link.ShmBudget;
import java.util.concurrent.ThreadLocalRandom;
import org.jspecify.annotations.Nullable;

/** Names the files of this process's shared buffers, and of one peer's. */
record ShmBuffers(PeerAddress self, PeerAddress peer, ShmBudget budget)
    implements SharedBuffer.Factory {
  @Override
  public boolean hasRoom(long bytes, long freedBytes) {
    return budget.canSpare(bytes, freedBytes, ShmProvider.allRingsBytes(budget));
  }

  @Override
  public @Nullable SharedBuffer create(long capacity) {
    long id = ThreadLocalRandom.current().nextLong();
    return new ShmBuffer(id, ShmProvider.file(self, id), budget).open(capacity);
  }

  @Override
  public @Nullable SharedBuffer map(long id, long maxBytes) {
    return new ShmBuffer(id, ShmProvider.file(peer, id), null).open(maxBytes);
  }
}
