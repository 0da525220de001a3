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

  private CudaMemory slot(int slot, int length) {
    long slotBytes = memory.byteSize() / SLOTS;
    return memory.slice(slot * slotBytes, slotBytes).slice(0, length);
  }

  private Event event(int slot) {
    return events.computeIfAbsent(slot, _ -> Event.take(memory.device()));
  }

  @Override
  public final void load(int slot, Memory source, long offset, int length) {
    WorkQueue queue = memory.device().outbound;
    queue.gather(source, offset, slot(slot, length));
    event(slot).record(queue.stream);
  }

  @Override
  public final void unload(int slot, Memory target, long offset, int length) {
    WorkQueue queue = memory.device().inbound;
    try {
      queue.scatter(slot(slot, length), target, offset);
    } catch (MusterException e) {
      throw this instanceof Imported && memory.device().settle() ? new Unreadable(e) : e;
    }
    event(slot).record(queue.stream);
  }

  @Override
  public final boolean isDone(int slot) {
    return event(slot).isReached();
  }

  @Override
  public final void close() {
    if (memory.device().settle()) {
      events.values().forEach(Event::close);
      release.run();
    }
  }

  /** One in pinned memory. */
  static final class OnHost extends CudaStagingRing implements StagingRing.Pinned {
    private final MemorySegment[] slots = new MemorySegment[SLOTS];

    OnHost(PinnedBuffer buffer) {
      super(buffer.memory, buffer::close);
      long slotBytes = buffer.segment.byteSize() / SLOTS;
      Arrays.setAll(slots, slot -> buffer.segment.asSlice(slot * slotBytes, slotBytes));
    }

    @Override
    public MemorySegment slot(int slot) {
      return slots[slot];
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
