package io.muster.transport.link;

import io.muster.transport.Board;
import io.muster.transport.Contact;
import java.io.IOException;
import java.lang.System.Logger.Level;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.util.concurrent.ThreadLocalRandom;
import org.jspecify.annotations.Nullable;

/** Boards as files in shared memory. They only save time, so every obstacle is just a refusal. */
record MappedBoards(Contact self, Contact peer, ShmBudget budget) implements Board.Maker {
  private record Mapped(
      long id, MemorySegment memory, Arena arena, Runnable onUnlist, Runnable onClose)
      implements Board {
    @Override
    public void unlist() {
      onUnlist.run();
    }

    @Override
    public void close() {
      arena.close();
      onClose.run();
    }
  }

  private interface Mapping {
    Board in(Arena arena) throws IOException;
  }

  @Override
  public boolean hasRoom(long bytes, long freedBytes) {
    return budget.isPlenty(bytes, freedBytes);
  }

  @Override
  public @Nullable Board create(long bytes) {
    if (!budget.reserveIfPlenty(bytes)) {
      return null;
    }
    long id = ThreadLocalRandom.current().nextLong();
    Path file = SharedMemory.file(self, id);
    Runnable unlist = () -> SharedMemory.delete(file);
    Runnable free =
        () -> {
          unlist.run();
          budget.refund(bytes);
        };
    Board board =
        attempt(
            arena -> {
              MappedFiles.create(file, bytes);
              MemorySegment memory =
                  MappedFiles.map(file, FileChannel.MapMode.READ_WRITE, bytes, bytes, arena);
              return new Mapped(id, memory, arena, unlist, free);
            });
    if (board == null) {
      free.run();
    }
    return board;
  }

  @Override
  public @Nullable Board map(long id, long maxBytes) {
    Path file = SharedMemory.file(peer, id);
    return attempt(
        arena -> {
          MemorySegment memory =
              MappedFiles.map(file, FileChannel.MapMode.READ_ONLY, 0, maxBytes, arena);
          return new Mapped(id, memory, arena, () -> {}, () -> {});
        });
  }

  /** This is a caller's thread, whose interrupt would close a file's channel. */
  private static @Nullable Board attempt(Mapping mapping) {
    boolean interrupted = Thread.interrupted();
    Arena arena = Arena.ofShared();
    try {
      return mapping.in(arena);
    } catch (IOException | OutOfMemoryError e) {
      arena.close();
      System.getLogger("io.muster").log(Level.DEBUG, "Could not map a board.", e);
      return null;
    } finally {
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }
}
