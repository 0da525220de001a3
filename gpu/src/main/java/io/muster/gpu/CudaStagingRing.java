package io.muster.gpu;

import io.muster.core.MusterException;
import io.muster.core.memory.Memory;
import io.muster.core.memory.StagingRing;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;

/** A staging ring on any memory that the GPU can copy, with an event for each buffer. */
class CudaStagingRing implements StagingRing {
  private final Gpu gpu;
  private final CudaMemory memory;
  private final Runnable release;
  private final Map<Integer, Event> events = new HashMap<>();

  /** Creates a ring. {@code release} gives the memory back, and runs when no copy is under way. */
  CudaStagingRing(Gpu gpu, CudaMemory memory, Runnable release) {
    this.gpu = gpu;
    this.memory = memory;
    this.release = release;
  }

  private CudaMemory buffer(int buffer, int length) {
    long bufferBytes = memory.byteSize() / BUFFERS;
    return memory.slice(buffer * bufferBytes, bufferBytes).slice(0, length);
  }

  private Event event(int buffer) {
    return events.computeIfAbsent(buffer, _ -> gpu.events.take());
  }

  @Override
  public final void load(int buffer, Memory source, long offset, int length) {
    gpu.outbound.gather(source, offset, buffer(buffer, length));
    event(buffer).record(gpu.outbound.stream);
  }

  @Override
  public final void unload(int buffer, Memory target, long offset, int length) {

    try {
      gpu.inbound.scatter(buffer(buffer, length), target, offset);
    } catch (MusterException e) {
      // If this GPU still works, the fault lies with the memory of the other process.
      throw this instanceof Imported && gpu.awaitIdle() ? new Unreadable(e) : e;
    }
    event(buffer).record(gpu.inbound.stream);
  }

  @Override
  public final boolean isDone(int buffer) {
    return event(buffer).isReached();
  }

  @Override
  public final void close() {
    if (gpu.awaitIdle()) {
      events.values().forEach(Event::close);
      release.run();
    }
  }

  /** A ring in pinned memory. */
  static final class OnHost extends CudaStagingRing implements StagingRing.Pinned {
    private final MemorySegment[] buffers = new MemorySegment[BUFFERS];

    OnHost(Gpu gpu, PinnedBuffer pinned) {
      super(gpu, pinned.memory, pinned::close);
      long bufferBytes = pinned.segment.byteSize() / BUFFERS;
      Arrays.setAll(buffers, buffer -> pinned.segment.asSlice(buffer * bufferBytes, bufferBytes));
    }

    @Override
    public MemorySegment buffer(int buffer) {
      return buffers[buffer];
    }
  }

  /** A ring that another process owns. */
  static final class Imported extends CudaStagingRing {
    Imported(Gpu gpu, CudaMemory memory, Runnable unmap) {
      super(gpu, memory, unmap);
    }
  }

  /** A ring that other processes can map. */
  static final class Exported extends CudaStagingRing implements StagingRing.Shared {
    private final byte[] handle;

    Exported(Gpu gpu, CudaMemory memory, byte[] handle, Runnable release) {
      super(gpu, memory, release);
      this.handle = handle;
    }

    @Override
    public byte[] handle() {
      return handle;
    }
  }
}
