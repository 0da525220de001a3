package io.muster.gpu;

import io.muster.core.internal.Log;
import io.muster.core.memory.StagingRing;
import java.nio.ByteBuffer;
import java.security.SecureRandom;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicBoolean;
import jcuda.driver.CUdeviceptr;
import jcuda.driver.CUipcMemHandle;
import jcuda.driver.CUipcMem_flags;
import jcuda.driver.CUresult;
import jcuda.driver.JCudaDriver;
import org.jspecify.annotations.Nullable;

/**
 * A GPU's buffers that other ranks on the host can map, by CUDA IPC, and its mappings of theirs.
 *
 * <p>CUDA leaves it undefined what happens to a mapping whose buffer is freed, and promises nothing
 * more when its exporter dies. An exporter cannot know that a silent peer has unmapped a buffer, so
 * it never frees one, but keeps it for its next group. A mapping is only ever the source of a copy:
 * no kernel touches it, and nothing is written to it.
 *
 * <p>A handle is a number that names the process, the buffer's address, and CUDA's handle.
 */
final class IpcBuffers {
  private static final long PROCESS = new SecureRandom().nextLong();

  /** The exported buffers of all GPUs, by address. CUDA lets no process open its own handles. */
  private static final Map<Long, CudaMemory> IN_THIS_PROCESS = new ConcurrentHashMap<>();

  @SuppressWarnings("ArrayRecordComponent") // Never compared.
  private record Buffer(CudaMemory memory, byte[] handle) {}

  /** Finds a spare mapping. */
  private record Key(ByteBuffer handle, long bytes) {}

  private final Gpu gpu;
  private final Map<Long, Queue<Buffer>> idleBySize = new ConcurrentHashMap<>();
  private final AtomicBoolean warned = new AtomicBoolean();

  /** Whether the driver has refused to export memory, for another reason than lack of it. */
  private volatile boolean unsupported;

  IpcBuffers(Gpu gpu) {
    this.gpu = gpu;
  }

  /** Returns a ring that other ranks can map, or null if CUDA IPC does not work here. */
  StagingRing.@Nullable Shared exportRing(long bytes) {
    Queue<Buffer> idle = idleBySize.computeIfAbsent(bytes, _ -> new ConcurrentLinkedQueue<>());
    Buffer kept = idle.poll();
    Buffer buffer = kept != null || unsupported ? kept : export(bytes);
    return buffer == null
        ? null
        : new CudaStagingRing.Exported(gpu, buffer.memory, buffer.handle, () -> idle.add(buffer));
  }

  private @Nullable Buffer export(long bytes) {
    CudaMemory memory = gpu.allocate(bytes, "a buffer for the ranks on this host");
    CUipcMemHandle handle = new CUipcMemHandle();
    int code =
        gpu.context.attempt(
            () -> JCudaDriver.cuIpcGetMemHandle(handle, Handles.pointer(memory.address())));
    if (code != CUresult.CUDA_SUCCESS) {
      unsupported = code != CUresult.CUDA_ERROR_OUT_OF_MEMORY;
      gpu.discard(memory);
      warn("share its memory (cuIpcGetMemHandle", code);
      return null;
    }
    IN_THIS_PROCESS.put(memory.address(), memory);
    ByteBuffer all = ByteBuffer.allocate(StagingRing.HANDLE_BYTES);
    return new Buffer(
        memory,
        all.putLong(PROCESS).putLong(memory.address()).put(Handles.bytesOf(handle)).array());
  }

  /** Maps another rank's ring, or returns null if it cannot. */
  @Nullable StagingRing importRing(byte[] handle, long bytes) {
    ByteBuffer fields = ByteBuffer.wrap(handle);
    boolean local = fields.getLong() == PROCESS;
    long address = fields.getLong();
    if (local) {
      CudaMemory own = IN_THIS_PROCESS.get(address);
      if (own == null || own.byteSize() != bytes) {
        return null;
      }
      gpu.context.enablePeerAccess(own.device().context());
      return new CudaStagingRing(gpu, own, () -> {});
    }
    Key key = new Key(ByteBuffer.wrap(handle), bytes);
    CUdeviceptr spare = gpu.spares.take(key, CUdeviceptr.class);
    if (spare != null) {
      return ringOn(spare, key);
    }
    CUipcMemHandle peerHandle = new CUipcMemHandle();
    fields.get(Handles.bytesOf(peerHandle));
    return map(peerHandle, key);
  }

  private @Nullable StagingRing map(CUipcMemHandle handle, Key key) {
    int flags = CUipcMem_flags.CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS;
    CUdeviceptr pointer = new CUdeviceptr();
    int code = gpu.context.attempt(() -> JCudaDriver.cuIpcOpenMemHandle(pointer, handle, flags));
    if (code != CUresult.CUDA_SUCCESS) {
      warn("map a peer's memory (cuIpcOpenMemHandle", code);
      return null;
    }

    long[] mapped = new long[1];
    code =
        gpu.context.attempt(
            () -> JCudaDriver.cuMemGetAddressRange(new CUdeviceptr(), mapped, pointer));
    if (code != CUresult.CUDA_SUCCESS || mapped[0] < key.bytes) {
      keep(pointer, new Object(), 0); // Nobody is to take it again.
      warn("map all of a peer's memory (cuMemGetAddressRange", code);
      return null;
    }
    return ringOn(pointer, key);
  }

  private StagingRing ringOn(CUdeviceptr mapping, Key key) {
    return new CudaStagingRing.Imported(
        gpu,
        gpu.memoryAt(Handles.addressOf(mapping), key.bytes),
        () -> keep(mapping, key, key.bytes));
  }

  private void keep(CUdeviceptr mapping, Object key, long bytes) {
    gpu.spares.keep(
        key, mapping, bytes, "cuIpcCloseMemHandle", () -> JCudaDriver.cuIpcCloseMemHandle(mapping));
  }

  private void warn(String what, int code) {
    if (!warned.getAndSet(true)) {
      Log.warn(
          "%s cannot %s gave %s), so data goes through host memory."
              .formatted(gpu, what, Driver.nameOf(code)));
    }
  }
}
