package io.muster.gpu;

import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.memory.Device;
import io.muster.core.memory.DeviceWorkspace;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.core.memory.Span;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/**
 * The workspace for tensors on a GPU. Its buffers are kept, as freeing one waits for the device.
 */
final class CudaWorkspace implements DeviceWorkspace {
  private static final long GRANULE_BYTES = 2 << 20;

  private final Gpu gpu;
  private final WorkQueue queue;

  /** The buffer for the undo copy, or for a result that goes to no tensor. */
  private CudaMemory copy;

  /** The buffer for the other ranks' operands. */
  private CudaMemory rows;

  /** The memory of which {@link #copy} is the undo copy. */
  private Memory saved = HostMemory.EMPTY;

  /** The event behind the work that {@link #isIdle} was last asked about. */
  private @Nullable Event latest;

  /** Whether work has been queued behind {@link #latest}. */
  private boolean hasNewWork;

  CudaWorkspace(Gpu gpu) {
    this.gpu = gpu;
    queue = gpu.compute;
    copy = gpu.memoryAt(0, 0);
    rows = copy;
  }

  @Override
  public Device device() {
    return gpu.device;
  }

  @Override
  public Memory save(Memory original) {
    CudaMemory target = spare(original.byteSize());
    hasNewWork = true;
    queue.gather(original, 0, target);
    saved = original;
    return target;
  }

  @Override
  public CudaMemory spare(long bytes) {
    if (copy.byteSize() < bytes) {
      copy = discarded(copy);
      copy = grown(bytes, "the copy that lets a collective be undone");
    }
    return copy.slice(0, bytes);
  }

  @Override
  public Memory rows(long bytes) {
    if (rows.byteSize() < bytes) {
      rows = discarded(rows);
      rows = grown(bytes, "the other ranks' part of a reduction");
    }
    return rows.slice(0, bytes);
  }

  /** Gives a buffer up, and returns an empty one, which stays if allocating a larger one fails. */
  private CudaMemory discarded(CudaMemory buffer) {
    gpu.discard(buffer);
    return gpu.memoryAt(0, 0);
  }

  private CudaMemory grown(long bytes, String purpose) {
    return gpu.allocate(Math.ceilDiv(bytes, GRANULE_BYTES) * GRANULE_BYTES, purpose);
  }

  @Override
  public void copy(
      Memory source, long sourceOffset, Memory target, long targetOffset, long length) {
    if (length > 0) {
      hasNewWork = true;
      queue.scatter(CudaMemory.part(source, sourceOffset, length), target, targetOffset);
    }
  }

  @Override
  public void clear(Memory target, long offset, long length) {
    hasNewWork = true;
    CudaMemory.forEach(target, offset, length, (part, _, _) -> queue.clear(part));
  }

  @Override
  public void fill(Memory target, byte[] element) {
    long length = target.byteSize();
    if (length > 0) {
      Memory first = rows(element.length);
      first.write(0, new Span().point(MemorySegment.ofArray(element), 0, element.length));
      copy(first, 0, target, 0, element.length);
    }
    for (long filled = element.length; filled < length; filled *= 2) {
      copy(target, 0, target, filled, Math.min(filled, length - filled));
    }
  }

  @Override
  public void reduce(
      DType dtype, ReduceOp op, Operands operands, Memory target, long offset, long length) {
    gpu.order(gpu.inbound, queue);
    if (operands.ranks() == 1) {
      if (!operands.own().overlaps(target)) {
        copy(operands.own(), operands.ownOffset(), target, offset, length);
      }
      return;
    }
    hasNewWork = true;
    CudaMemory.forEach(
        target,
        offset,
        length,
        (part, done, own) ->
            gpu.kernels.launch(queue, own != null ? own : dtype, op, operands, done, part));
  }

  @Override
  public void precedeStagingRings() {
    if (hasNewWork) {
      gpu.order(queue, gpu.outbound);
      gpu.order(queue, gpu.inbound);
    }
  }

  @Override
  public boolean isIdle() {
    if (hasNewWork) {
      latest = latest != null ? latest : gpu.events.take();
      latest.record(queue.stream);
      hasNewWork = false;
    }
    return latest == null || latest.isReached();
  }

  @Override
  public void undo() {
    gpu.awaitOperations();
    CudaMemory.forEach(saved, 0, saved.byteSize(), (part, done, _) -> restore(part, done));
    queue.await();
  }

  private void restore(CudaMemory part, long offset) {
    try {
      queue.copy(copy.slice(offset, part.byteSize()), part);
    } catch (IllegalStateException closed) {
      // The program has freed it, and so wants nothing back.
    }
  }

  @Override
  public void end() {
    saved = HostMemory.EMPTY;
  }

  @Override
  public void close() {
    copy = discarded(copy);
    rows = discarded(rows);
    if (latest != null) {
      latest.close();
    }
    latest = null;
  }
}
