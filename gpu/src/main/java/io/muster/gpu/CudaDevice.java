package io.muster.gpu;

import io.muster.core.memory.DeviceWorkspace;
import io.muster.core.memory.Memory;
import io.muster.core.memory.StagingRing;
import io.muster.core.memory.StreamEvent;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/**
 * A {@link Gpu} as the other modules see it. All the groups of a process share it, and it lives as
 * long as the process.
 */
final class CudaDevice implements CudaMemory.Owner {
  private static final int BOUNCE_BUFFER_BYTES = 1 << 20;
  private static final Map<Integer, CudaDevice> BY_ORDINAL = new ConcurrentHashMap<>();

  final Gpu gpu;
  private final IpcBuffers ipcBuffers;

  /**
   * Pinned memory through which blocking copies to and from the host pass. This object's lock
   * guards it, and is held for one chunk at a time, so that a long copy holds up no message.
   */
  private @Nullable PinnedBuffer bounceBuffer;

  private CudaDevice(int ordinal) {
    gpu = new Gpu(ordinal, this);
    ipcBuffers = new IpcBuffers(gpu);
  }

  /** Returns a device. Its first use loads the kernels, which the driver may have to compile. */
  static CudaDevice of(int ordinal) {
    return BY_ORDINAL.computeIfAbsent(ordinal, CudaDevice::new);
  }

  @Override
  public void copy(CudaMemory source, CudaMemory target) {
    gpu.blocking.copy(source, target);
    gpu.blocking.await();
  }

  @Override
  public void download(CudaMemory source, MemorySegment target) {
    for (long done = 0; done < source.byteSize(); done += BOUNCE_BUFFER_BYTES) {
      long length = Math.min(BOUNCE_BUFFER_BYTES, source.byteSize() - done);
      synchronized (this) {
        copy(source.slice(done, length), bounceBuffer().memory);
        MemorySegment.copy(bounceBuffer().segment, 0, target, done, length);
      }
    }
  }

  @Override
  public void upload(MemorySegment source, CudaMemory target) {
    for (long done = 0; done < target.byteSize(); done += BOUNCE_BUFFER_BYTES) {
      long length = Math.min(BOUNCE_BUFFER_BYTES, target.byteSize() - done);
      synchronized (this) {
        MemorySegment.copy(source, done, bounceBuffer().segment, 0, length);
        copy(bounceBuffer().memory.slice(0, length), target.slice(done, length));
      }
    }
  }

  private PinnedBuffer bounceBuffer() {
    if (bounceBuffer == null) {
      bounceBuffer = PinnedBuffer.of(gpu, BOUNCE_BUFFER_BYTES);
    }
    return bounceBuffer;
  }

  @Override
  public Context context() {
    return gpu.context;
  }

  @Override
  public void freeSpareMemory() {
    var _ = gpu.spares.freeAll();
  }

  @Override
  public boolean awaitIdle() {
    return gpu.awaitIdle();
  }

  @Override
  public StreamEvent mark(List<Memory> memories) {
    return new CudaStreamEvent(gpu.events, memories);
  }

  @Override
  public Memory allocateLike(Memory other, long bytes) {
    return gpu.allocate(bytes, "what the other ranks send").on(((CudaMemory) other).stream());
  }

  @Override
  public void free(Memory memory, boolean isExposed) {
    if (isExposed) {
      gpu.free((CudaMemory) memory);
    } else {
      gpu.discard((CudaMemory) memory);
    }
  }

  @Override
  public DeviceWorkspace newWorkspace() {
    return new CudaWorkspace(gpu);
  }

  @Override
  public StagingRing.Pinned newPinnedStagingRing(int bufferBytes) {
    return new CudaStagingRing.OnHost(gpu, PinnedBuffer.of(gpu, ringBytes(bufferBytes)));
  }

  @Override
  public StagingRing.@Nullable Shared newSharedStagingRing(int bufferBytes) {
    return ipcBuffers.exportRing(ringBytes(bufferBytes));
  }

  @Override
  public @Nullable StagingRing importStagingRing(byte[] handle, int bufferBytes) {
    return ipcBuffers.importRing(handle, ringBytes(bufferBytes));
  }

  private static long ringBytes(int bufferBytes) {
    return (long) StagingRing.BUFFERS * bufferBytes;
  }

  @Override
  public String toString() {
    return gpu.toString();
  }
}
