package io.muster.gpu;

import io.muster.core.MusterException;
import io.muster.core.memory.Memory;
import io.muster.core.memory.StagingRing;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;

/** A staging ring on any memory that the GPU can copy, with an event for each slot. */
class CudaStagingRing implements StagingRing {
  private final CudaMemory memory;
  private final Runnable release;
  private final Map<Integer, Event> events = new HashMap<>();

  /** Takes what gives the memory back, which runs when no copy is under way. */
  CudaStagingRing(CudaMemory memory, Runnable release) {
    this.memory = memory;
    this.release = release;
  }

  private CudaMemory buffer(int buffer, int length) {
    long bufferBytes = memory.byteSize() / BUFFERS;
    return memory.slice(buffer * bufferBytes, bufferBytes).slice(0, length);
  }

  private Event event(int buffer) {
    return events.computeIfAbsent(buffer, _ -> Event.take(memory.device()));
  }

  @Override
  public final void load(int buffer, Memory source, long offset, int length) {
    WorkQueue queue = memory.device().outbound;
    queue.gather(source, offset, buffer(buffer, length));
    event(buffer).record(queue.stream);
  }

  @Override
  public final void unload(int buffer, Memory target, long offset, int length) {
    WorkQueue queue = memory.device().inbound;
    try {
      queue.scatter(buffer(buffer, length), target, offset);
    } catch (MusterException e) {
      throw this instanceof Imported && memory.device().awaitIdle() ? new Unreadable(e) : e;
    }
    event(buffer).record(queue.stream);
  }

  @Override
  public final boolean isDone(int buffer) {
    return event(buffer).isReached();
  }

  @Override
  public final void close() {
    if (memory.device().awaitIdle()) {
      events.values().forEach(Event::close);
      release.run();
    }
  }

  /** One in pinned memory. */
  static final class OnHost extends CudaStagingRing implements StagingRing.Pinned {
    private final MemorySegment[] buffers = new MemorySegment[BUFFERS];

    OnHost(PinnedBuffer pinned) {
      super(pinned.memory, pinned::close);
      long bufferBytes = pinned.segment.byteSize() / BUFFERS;
      Arrays.setAll(buffers, buffer -> pinned.segment.asSlice(buffer * bufferBytes, bufferBytes));
    }

    @Override
    public MemorySegment buffer(int buffer) {
      return buffers[buffer];
    }
  }

  /** One that another process owns. */
  static final class Imported extends CudaStagingRing {
    Imported(CudaMemory memory, Runnable unmap) {
      super(memory, unmap);
    }
  }

  /** One that other processes can map. */
  static final class Exported extends CudaStagingRing implements StagingRing.Shared {
    private final byte[] handle;

    Exported(CudaMemory memory, byte[] handle, Runnable release) {
      super(memory, release);
      this.handle = handle;
    }

    @Override
    public byte[] handle() {
      return handle;
    }
  }
}
