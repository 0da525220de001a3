package io.muster.store.data;

import io.muster.core.memory.Arenas;
import io.muster.formats.Payload;
import io.muster.store.index.ReplicaRef;
import io.muster.store.net.DeferredInterrupt;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;

/** The pool of a node on this host, mapped into this process from its file in shared memory. */
public final class PoolMapping implements AutoCloseable {
  /** The name of the pool's file in a node's folder. */
  public static final String FILE = "pool";

  private final Arena arena;
  private final MemorySegment pool;
  private final WriterLocks locks;

  /** Maps the pool in a node's folder, which has at least this size. */
  public PoolMapping(Path folder, long size) throws IOException {
    Path file = folder.resolve(FILE);
    try (var _ = DeferredInterrupt.begin();
        FileChannel channel =
            FileChannel.open(file, StandardOpenOption.READ, StandardOpenOption.WRITE)) {
      if (size < 0 || channel.size() < size) {
        throw new IOException(file + " is shorter than its node says");
      }
      arena = Arena.ofShared();
      pool = channel.map(FileChannel.MapMode.READ_WRITE, 0, size, arena);
    }
    try {
      locks = WriterLocks.open(folder);
    } catch (IOException e) {
      arena.close();
      throw e;
    }
  }

  public WriterLocks locks() {
    return locks;
  }

  public MemorySegment segment() {
    return pool;
  }

  /**
   * Fills the target from a copy. Returns false if the copy has been freed; the target's bytes are
   * then unspecified.
   */
  boolean read(ReplicaRef copy, long offset, MemorySegment target) throws IOException {
    try {
      if (!BlockStamps.holds(pool, copy)) {
        return false;
      }
      MemorySegment.copy(
          pool, copy.offset() + ReplicaRef.HEADER_BYTES + offset, target, 0, target.byteSize());
      return BlockStamps.holds(pool, copy);
    } catch (IllegalStateException e) {
      throw asNodeLoss(e);
    }
  }

  /** Fills a reserved block. The caller holds the lock of its ticket. */
  void write(ReplicaRef copy, Payload source) throws IOException {
    try {
      if (!BlockStamps.holds(pool, copy)) {
        throw new IOException("it has taken its block back");
      }
      source.read(0, pool.asSlice(copy.offset() + ReplicaRef.HEADER_BYTES, source.size()));
    } catch (IllegalStateException e) {
      throw asNodeLoss(e);
    }
  }

  /**
   * Translates an access to closed memory. If this mapping was closed, the node has left the store.
   * Otherwise the program closed its own memory, and the exception is rethrown.
   */
  private IOException asNodeLoss(IllegalStateException closed) {
    if (arena.scope().isAlive()) {
      throw closed;
    }
    return new IOException("it has left the store", closed);
  }

  /** Unmaps the pool. Reads and writes that are under way fail before any lock is freed. */
  @Override
  public void close() {
    Arenas.close(arena);
    locks.close();
  }
}
