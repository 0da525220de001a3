package io.muster.tests.sim;

import io.muster.transport.Board;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/** Makes boards for one end of a link. Any may be refused, and a closed one throws when touched. */
record SimBoards(World world) implements Board.Maker {
  private record Mapping(long id, MemorySegment memory, Arena arena, Runnable onUnlist)
      implements Board {
    @Override
    public void unlist() {
      onUnlist.run();
    }

    @Override
    public void close() {
      unlist();
      arena.close();
    }
  }

  @Override
  public boolean hasRoom(long bytes, long freedBytes) {
    return !world.oneIn(20);
  }

  @Override
  public Board create(long bytes) {
    if (world.oneIn(10)) {
      return null;
    }
    long id = world.random.nextLong();
    world.boards.put(id, world.arena.allocate(bytes, 64));
    return open(id, () -> world.boards.remove(id));
  }

  @Override
  public Board map(long id, long maxBytes) {
    boolean mapped =
        world.boards.containsKey(id)
            && world.boards.get(id).byteSize() <= maxBytes
            && !world.oneIn(40);
    world.checker.count(mapped ? "boards mapped" : "boards refused");
    return mapped ? open(id, () -> {}) : null;
  }

  @SuppressWarnings("restricted") // The world's arena outlives every mapping.
  private Board open(long id, Runnable onUnlist) {
    Arena arena = Arena.ofConfined();
    return new Mapping(id, world.boards.get(id).reinterpret(arena, null), arena, onUnlist);
  }
}
