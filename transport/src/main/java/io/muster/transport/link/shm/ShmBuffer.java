package io.muster.transport.link.shm;

import static java.util.Objects.requireNonNull;

import io.muster.core.internal.Log;
import io.muster.transport.SharedBuffer;
import io.muster.transport.host.ShmDirectory;
import io.muster.transport.link.ShmBudget;
import io.muster.transport.link.Sockets;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import org.jspecify.annotations.Nullable;

/**
 * A shared buffer as a sparse file in shared memory. A rank can do without one, so a failure to
 * make or map it is not an error.
 */
final class ShmBuffer implements SharedBuffer {
  private final long id;
  private final Path path;
  private final Arena arena = Arena.ofShared();

  /** The owner's budget. Null in a reader. */
  private final @Nullable ShmBudget budget;

  /** The owner keeps the file open, to give it pages after it has lost its name. */
  private @Nullable RandomAccessFile file;

  private MemorySegment memory = MemorySegment.NULL;
  private long committedBytes;

  /** Names a buffer: this process's own if it has a budget, and else a peer's. */
  ShmBuffer(long id, Path path, @Nullable ShmBudget budget) {
    this.id = id;
    this.path = path;
    this.budget = budget;
  }

  /**
   * Maps the file and returns this buffer, or null if that fails. It runs on a caller's thread,
   * whose interrupt would close a file's channel, and so sets the interrupt aside.
   *
   * @param bytes the capacity to create, or the most that a peer's may have
   */
  @Nullable SharedBuffer open(long bytes) {
    boolean interrupted = Thread.interrupted();
    try {
      if (budget == null) {
        memory = MappedFiles.map(path, FileChannel.MapMode.READ_ONLY, 0, bytes, arena);
      } else {
        file = MappedFiles.create(path);
        file.setLength(bytes);
        memory = MappedFiles.map(path, FileChannel.MapMode.READ_WRITE, bytes, bytes, arena);
      }
      return this;
    } catch (IOException | OutOfMemoryError e) {
      close();
      Log.debug("Could not map a shared buffer.", e);
      return null;
    } finally {
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  @Override
  public long id() {
    return id;
  }

  @Override
  public MemorySegment memory() {
    return memory;
  }

  @Override
  public long committedBytes() {
    return committedBytes;
  }

  @Override
  public boolean commit(long bytes) {
    long more = bytes - committedBytes;
    if (more <= 0) {
      return true;
    }
    if (!requireNonNull(budget).reserveIfSpare(more, ShmProvider.allRingsBytes(budget))) {
      return false;
    }
    try {
      MappedFiles.allocate(requireNonNull(file), committedBytes, bytes);
      committedBytes = bytes;
      return true;
    } catch (IOException full) {
      budget.refund(more);
      return false;
    }
  }

  @Override
  public void unlink() {
    ShmDirectory.release(path);
  }

  @Override
  public void close() {
    arena.close();
    if (budget != null) {
      unlink();
      budget.refund(committedBytes);
    }
    if (file != null) {
      Sockets.close(file);
    }
  }
}
