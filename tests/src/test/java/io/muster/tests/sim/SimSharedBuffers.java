package io.muster.tests.sim;

import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.nio.channels.FileChannel.MapMode.PRIVATE;
import static java.nio.file.StandardOpenOption.DELETE_ON_CLOSE;
import static java.nio.file.StandardOpenOption.READ;
import static java.nio.file.StandardOpenOption.WRITE;

import io.muster.transport.SharedBuffer;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.channels.FileChannel;
import java.nio.file.Files;

/**
 * Makes shared buffers for one end of a link. Any shared buffer and any growth may be refused, a
 * closed shared buffer throws when touched, and a write just beyond the committed bytes is noticed.
 */
record SimSharedBuffers(World world) implements SharedBuffer.Factory {
  private static final long CANARY = 0x5a5a_5a5a_5a5a_5a5aL;

  private final class Mapping implements SharedBuffer {
    private final long id;
    private final boolean owned;
    private final Arena arena = Arena.ofConfined();
    private final MemorySegment memory;
    private long committedBytes;

    @SuppressWarnings("restricted") // The world's arena outlives every mapping.
    Mapping(long id, boolean owned) {
      this.id = id;
      this.owned = owned;
      MemorySegment whole = world.sharedBuffers.get(id).reinterpret(arena, null);
      memory = owned ? whole : whole.asReadOnly();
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
      checkCanary();
      if (bytes <= committedBytes) {
        return true;
      }
      if (world.oneIn(20)) {
        world.checker.count("shared buffers not grown");
        return false;
      }
      committedBytes = bytes;
      if (hasCanary()) {
        memory.set(JAVA_LONG, committedBytes, CANARY);
      }
      return true;
    }

    private boolean hasCanary() {
      return committedBytes > 0 && committedBytes < memory.byteSize();
    }

    private void checkCanary() {
      if (hasCanary() && memory.get(JAVA_LONG, committedBytes) != CANARY) {
        throw new AssertionError(
            "A shared buffer was written beyond its " + committedBytes + " bytes.");
      }
    }

    @Override
    public void unlink() {
      if (owned) {
        world.sharedBuffers.remove(id);
      }
    }

    @Override
    public void close() {
      checkCanary();
      unlink();
      arena.close();
    }
  }

  @Override
  public boolean hasRoom(long bytes, long freedBytes) {
    return !world.oneIn(20);
  }

  @Override
  public SharedBuffer create(long capacity) {
    if (world.oneIn(10)) {
      return null;
    }
    long id = world.random.nextLong();
    world.sharedBuffers.put(id, sparseMemory(capacity));
    return new Mapping(id, true);
  }

  /** An arena would zero the whole capacity, of which a run touches little. */
  private MemorySegment sparseMemory(long capacity) {
    try (FileChannel file =
        FileChannel.open(Files.createTempFile("buffer", null), READ, WRITE, DELETE_ON_CLOSE)) {
      return file.map(PRIVATE, 0, capacity, world.arena);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  @Override
  public SharedBuffer map(long id, long maxBytes) {
    boolean mapped =
        world.sharedBuffers.containsKey(id)
            && world.sharedBuffers.get(id).byteSize() <= maxBytes
            && !world.oneIn(40);
    world.checker.count(mapped ? "shared buffers mapped" : "shared buffers refused");
    return mapped ? new Mapping(id, false) : null;
  }
}
