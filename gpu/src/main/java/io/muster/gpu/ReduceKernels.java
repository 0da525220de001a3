package io.muster.gpu;

import static java.util.Objects.requireNonNull;

import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.memory.DeviceWorkspace;
import io.muster.core.reduce.Reducer;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import jcuda.Pointer;
import jcuda.driver.CUfunction;
import jcuda.driver.CUmodule;
import jcuda.driver.JCudaDriver;

/** The kernels of {@code reduce.cu}, loaded into one context. */
final class ReduceKernels {
  private static final int THREADS_PER_BLOCK = 256;
  private static final int BYTES_PER_THREAD = 16;

  /**
   * The most thread blocks in a launch: far more than any GPU runs at once. Threads loop over what
   * is left.
   */
  private static final int MAX_BLOCKS = 1 << 16;

  private final Map<String, CUfunction> functions = new HashMap<>();

  /**
   * The kernel's arguments as {@code cuLaunchKernel} takes them: a pointer to the struct {@code
   * ReduceArgs}, followed by that struct. The lock of {@link WorkQueue#enqueue} guards it.
   */
  private final MemorySegment parameters = Arena.ofAuto().allocate(ValueLayout.JAVA_LONG, 7);

  ReduceKernels(Context context) {
    CUmodule module = new CUmodule();
    try (Arena arena = Arena.ofConfined()) {
      // Not from an array, which JCuda would pin while the driver compiles, holding up collections.
      Pointer image = Handles.pointer(arena.allocateFrom(ptx()).address());
      context.call(
          "cuModuleLoadDataEx",
          () -> JCudaDriver.cuModuleLoadDataEx(module, image, 0, new int[0], image));
    }
    // Load all now: loading one later could wait for the whole device, in the midst of a
    // collective.
    for (DType dtype : DType.values()) {
      for (ReduceOp op : ReduceOp.values()) {
        if (Reducer.isDefined(dtype, op)) {
          CUfunction function = new CUfunction();
          context.call(
              "cuModuleGetFunction",
              () -> JCudaDriver.cuModuleGetFunction(function, module, name(dtype, op)));
          functions.put(name(dtype, op), function);
        }
      }
    }
  }

  private static String name(DType dtype, ReduceOp op) {
    return "reduce_" + dtype + "_" + op;
  }

  private static String ptx() {
    try (InputStream in = requireNonNull(ReduceKernels.class.getResourceAsStream("reduce.ptx"))) {
      return new String(in.readAllBytes(), StandardCharsets.US_ASCII);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Starts to fill {@code out} from the operands that lie {@code done} bytes into those given. */
  void launch(
      WorkQueue queue,
      DType dtype,
      ReduceOp op,
      DeviceWorkspace.Operands operands,
      long done,
      CudaMemory out) {
    long bytes = out.byteSize();
    long rowBytes = operands.rows().byteSize() / (operands.ranks() - 1);
    CudaMemory own = CudaMemory.part(operands.own(), operands.ownOffset() + done, bytes);
    CudaMemory firstRow =
        CudaMemory.part(operands.rows(), 0, rowBytes).slice(operands.column() + done, bytes);
    int blocks =
        (int) Math.min(MAX_BLOCKS, Math.ceilDiv(bytes, THREADS_PER_BLOCK * BYTES_PER_THREAD));
    CUfunction function = requireNonNull(functions.get(name(dtype, op)));
    queue.enqueue(
        "cuLaunchKernel",
        () -> {
          long[] words = {
            parameters.address() + Long.BYTES,
            out.liveAddress(),
            own.liveAddress(),
            firstRow.liveAddress(),
            rowBytes,
            bytes / dtype.byteSize(),
            operands.self() | (long) operands.ranks() << 32
          };
          parameters.copyFrom(MemorySegment.ofArray(words));
          Pointer args = Handles.pointer(parameters.address());
          return JCudaDriver.cuLaunchKernel(
              function, blocks, 1, 1, THREADS_PER_BLOCK, 1, 1, 0, queue.stream, args, null);
        });
  }
}
