package io.muster.transport.link;

import io.muster.transport.Board;
import io.muster.transport.Contact;
import java.util.concurrent.ThreadLocalRandom;
import org.jspecify.annotations.Nullable;

/** Names the files of this process's boards, and of one peer's. */
record MappedBoards(Contact self, Contact peer, ShmBudget budget) implements Board.Maker {
  @Override
  public boolean hasRoom(long bytes, long freedBytes) {
    return budget.isPlenty(bytes, freedBytes);
  }

  @Override
  public @Nullable Board create(long capacity) {
    long id = ThreadLocalRandom.current().nextLong();
    return MappedBoard.create(id, SharedMemory.file(self, id), capacity, budget);
  }

  @Override
  public @Nullable Board map(long id, long maxBytes) {
    return MappedBoard.map(id, SharedMemory.file(peer, id), maxBytes);
  }
}
