package io.muster.transport.link;

import static java.util.Objects.requireNonNull;

import io.muster.core.internal.Log;
import io.muster.core.memory.SharedHeap;
import io.muster.transport.PeerAddress;
import io.muster.transport.host.ShmDirectory;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.util.HexFormat;
import java.util.concurrent.CompletableFuture;
import java.util.function.ToLongFunction;
import org.jspecify.annotations.Nullable;

/**
 * The sparse file in shared memory behind a rank's {@link SharedHeap}. It keeps its name while the
 * rank lives, so that joiners can map it.
 */
public final class HeapFile implements SharedHeap.Pages {
  /** The transport whose address is how the names of a rank's files start. */
  public static final String TRANSPORT = "shm";

  private static final long MAX_BYTES = 1L << 40;
  private static final long RETAINED_BYTES = 64 << 20;

  private final Path path;
  private final CompletableFuture<ShmBudget> budget;
  private final ToLongFunction<ShmBudget> linkBytes;
  private final Arena arena = Arena.ofShared();
  private @Nullable RandomAccessFile file;
  private MemorySegment whole = MemorySegment.NULL;
  private boolean hasFailed;

  private HeapFile(
      Path path, CompletableFuture<ShmBudget> budget, ToLongFunction<ShmBudget> linkBytes) {
    this.path = path;
    this.budget = budget;
    this.linkBytes = linkBytes;
  }

  /**
   * Returns a rank's heap, which has no room until its budget is known.
   *
   * @param linkBytes gives what must stay free for links that are not open yet
   */
  public static SharedHeap heapOf(
      PeerAddress self, CompletableFuture<ShmBudget> budget, ToLongFunction<ShmBudget> linkBytes) {
    return self.addressFor(TRANSPORT).isEmpty()
        ? SharedHeap.NONE
        : new SharedHeap(new HeapFile(pathOf(self), budget, linkBytes), RETAINED_BYTES);
  }

  private static Path pathOf(PeerAddress owner) {
    return ShmDirectory.folder(
        owner.addressFor(TRANSPORT) + "-" + HexFormat.of().toHexDigits(owner.incarnation()));
  }

  /** Maps a peer's heap for reading. It is empty if that fails. */
  static MemorySegment mapHeapOf(PeerAddress peer, Arena arena) {
    try {
      return peer.addressFor(TRANSPORT).isEmpty()
          ? MemorySegment.NULL
          : MappedFiles.map(pathOf(peer), FileChannel.MapMode.READ_ONLY, 0, MAX_BYTES, arena);
    } catch (IOException | OutOfMemoryError e) {
      Log.debug("Could not map a peer's shared heap.", e);
      return MemorySegment.NULL;
    }
  }

  @Override
  public @Nullable MemorySegment open() {
    long capacity = budget.isDone() ? Math.min(MAX_BYTES, budget.join().shareBytes / 2) : 0;
    if (hasFailed || capacity < SharedHeap.BUFFER_BYTES) {
      return null;
    }
    MemorySegment mapped =
        attempt(
            () -> {
              file = MappedFiles.create(path);
              file.setLength(capacity);
              return MappedFiles.map(
                  path, FileChannel.MapMode.READ_WRITE, capacity, capacity, arena);
            });
    if (mapped == null) {
      hasFailed = true;
      remove();
    } else {
      whole = mapped;
    }
    return mapped;
  }

  @Override
  public @Nullable MemorySegment map(long offset, long length, Arena owner) {
    return attempt(
        () -> {
          try (FileChannel channel = MappedFiles.open(path)) {
            return channel.map(FileChannel.MapMode.READ_WRITE, offset, length, owner);
          }
        });
  }

  private interface Mapping {
    MemorySegment map() throws IOException;
  }

  /**
   * It may run on a caller's thread, whose interrupt would close a file's channel, and so sets the
   * interrupt aside.
   */
  private static @Nullable MemorySegment attempt(Mapping mapping) {
    boolean interrupted = Thread.interrupted();
    try {
      return mapping.map();
    } catch (IOException | OutOfMemoryError e) {
      Log.debug("Could not map the shared heap.", e);
      return null;
    } finally {
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  @Override
  public boolean commit(long offset, long length) {
    if (!budget.join().reserveIfSpare(length, linkBytes.applyAsLong(budget.join()))) {
      return false;
    }
    try {
      MappedFiles.allocate(requireNonNull(file), offset, offset + length);
      return true;
    } catch (IOException full) {
      var _ = Libc.removePages(whole.asSlice(offset, length)); // Some may have been written.
      budget.join().refund(length);
      return false;
    }
  }

  @Override
  public boolean release(long offset, long length) {
    boolean removed = Libc.removePages(whole.asSlice(offset, length));
    budget.join().refund(removed ? length : 0);
    return removed;
  }

  private void remove() {
    ShmDirectory.release(path);
    if (file != null) {
      Sockets.close(file);
    }
  }

  @Override
  public void close() {
    arena.close();
    remove();
  }
}
