package io.muster.tests.sim;

import static java.nio.channels.FileChannel.MapMode.PRIVATE;
import static java.nio.file.StandardOpenOption.DELETE_ON_CLOSE;
import static java.nio.file.StandardOpenOption.READ;
import static java.nio.file.StandardOpenOption.WRITE;

import io.muster.core.memory.SharedHeap;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.channels.FileChannel;
import java.nio.file.Files;

/**
 * The memory of a process's shared heap. Any growth may be refused, and what is freed turns to
 * garbage at once.
 */
final class SimPages implements SharedHeap.Pages {
  private static final long CAPACITY = 256 << 20;

  final SharedHeap heap = new SharedHeap(this, 0);
  private final World world;
  private MemorySegment memory;

  SimPages(World world) {
    this.world = world;
  }

  /** An arena would zero the whole capacity, of which a run touches little. */
  @Override
  public MemorySegment open() {
    if (memory == null) {
      try (FileChannel file =
          FileChannel.open(Files.createTempFile("heap", null), READ, WRITE, DELETE_ON_CLOSE)) {
        memory = file.map(PRIVATE, 0, CAPACITY, world.arena);
        world.nativeMemory.put(memory.address(), memory);
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }
    return memory;
  }

  @Override
  public boolean commit(long offset, long length) {
    boolean grows = !world.oneIn(12);
    world.checker.count(grows ? "shared heaps grown" : "shared heaps not grown");
    return grows;
  }

  @Override
  public boolean release(long offset, long length) {
    memory.asSlice(offset, length).fill((byte) 0x5a);
    return true;
  }

  @Override
  public MemorySegment map(long offset, long length, Arena arena) {
    return null;
  }

  @Override
  public void close() {}
}
