package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.core.DType;
import io.muster.core.MemoryPool;
import io.muster.core.MusterException;
import io.muster.core.PooledObject;
import io.muster.core.Tensor;
import io.muster.core.TensorLayout;
import io.muster.gpu.CudaTensors;
import io.muster.testing.LocalRanks;
import jcuda.driver.CUcontext;
import jcuda.driver.CUdevice;
import jcuda.driver.CUdeviceptr;
import jcuda.driver.CUstream;
import jcuda.driver.CUstream_flags;
import jcuda.driver.JCudaDriver;
import org.junit.jupiter.api.Test;

class GpuTensorsTest implements WithGpu {
  private static final long STREAM = CudaTensors.DEFAULT_STREAM;

  @Test
  void aNewTensorIsZeroedAndOutOfTheHostsReach() {
    Tensor tensor = CudaTensors.allocate(0, STREAM, DType.FLOAT64, 2, 3);
    assertThat(tensor.isDevice()).isTrue();
    assertThat(tensor).hasToString("FLOAT64[2, 3] on GPU 0");
    assertThat(Place.bytesOf(tensor)).containsOnly(0);
    assertThatThrownBy(tensor::segment).hasMessageContaining("CudaTensors.copy");
    CudaTensors.copy(Tensor.of(new double[] {1.5, -2}), tensor.slice(4, 2));
    assertThat(tensor.getDouble(4)).isEqualTo(1.5);
    assertThat(tensor.getLong(5)).isEqualTo(-2);
    assertThatThrownBy(() -> CudaTensors.copy(Tensor.of(new double[5]), tensor))
        .hasMessageContaining("same dtype and count");
    tensor.close();
    tensor.close();
    assertThatThrownBy(() -> tensor.getDouble(0)).isInstanceOf(IllegalStateException.class);
    assertThatThrownBy(() -> CudaTensors.devicePointer(tensor)).hasMessageContaining("is closed");
  }

  @Test
  void aViewSharesItsMemoryAndWaitsForItsStream() {
    try (OnGpu gpu = new OnGpu(0)) {
      Tensor whole = gpu.take(Tensor.of(new int[] {1, 2, 3}));
      try (Tensor view =
          CudaTensors.wrap(
              OnGpu.pointerTo(whole).withByteOffset(4), 0, gpu.stream, DType.INT32, 2)) {
        assertThat(view.getLong(1)).isEqualTo(3);
      }
      assertThat(whole.getLong(0)).isOne();
    }
  }

  @Test
  void badArgumentsAreNamed() {
    try (Tensor tensor = CudaTensors.allocate(0, STREAM, DType.INT32, 1 << 20);
        Tensor host = Tensor.allocate(DType.INT32, 4)) {
      long address = CudaTensors.devicePointer(tensor);
      assertThatThrownBy(() -> CudaTensors.wrap(address, 0, STREAM, DType.INT32, 1 << 21))
          .hasMessageContaining("end of its allocation");
      assertThatThrownBy(() -> CudaTensors.wrap(address + 2, 0, STREAM, DType.INT32, 1))
          .hasMessageContaining("multiple of 4");
      assertThatThrownBy(
              () -> CudaTensors.wrap(host.segment().address(), 0, STREAM, DType.INT32, 4))
          .hasMessageContaining("Tensor.wrap");
      assertThatThrownBy(() -> CudaTensors.allocate(99, STREAM, DType.INT32))
          .isInstanceOf(IllegalArgumentException.class)
          .hasMessageContaining("There is no GPU 99");
      if (CudaTensors.deviceCount() > 1) {
        assertThatThrownBy(() -> CudaTensors.wrap(address, 1, STREAM, DType.INT32, 1))
            .hasMessageContaining("is on GPU 0, not on GPU 1");
      }
    }
  }

  @Test
  void noMemoryIsOneClearMessage() {
    assertThatThrownBy(() -> CudaTensors.allocate(0, STREAM, DType.INT8, 1L << 42))
        .isInstanceOf(MusterException.class)
        .hasMessageMatching(
            "GPU 0 has \\d+ MiB free, but the tensor INT8\\[\\d+] needs 4194304 MiB. Free .*");
  }

  private static CUcontext current() {
    CUcontext context = new CUcontext();
    OnGpu.succeeds(JCudaDriver.cuCtxGetCurrent(context));
    return context;
  }

  @Test
  void theCallersContextStaysCurrentAndItsMemoryIsRefused() {
    LocalRanks.threads(
        2,
        group -> {
          CUcontext own = new CUcontext();
          CUdevice device = new CUdevice();
          CUdeviceptr memory = new CUdeviceptr();
          CUstream stream = new CUstream();
          assertThat(CudaTensors.deviceCount()).isPositive();
          if (group.rank() == 0) {
            OnGpu.succeeds(JCudaDriver.cuDeviceGet(device, 0));
            OnGpu.succeeds(JCudaDriver.cuCtxCreate(own, 0, device));
            OnGpu.succeeds(JCudaDriver.cuMemAlloc(memory, 64));
            OnGpu.succeeds(
                JCudaDriver.cuStreamCreateWithPriority(
                    stream, CUstream_flags.CU_STREAM_NON_BLOCKING, 0));
            assertThatThrownBy(() -> CudaTensors.wrap(memory, 0, new CUstream(), DType.INT8, 64))
                .hasMessageContaining("primary context");
            assertThatThrownBy(() -> CudaTensors.allocate(0, stream, DType.INT8))
                .hasMessageContaining("primary context");
          }
          Exercise.allReduce(100_000, 1).check(group, new OnGpu(0));
          assertThat(current()).isEqualTo(own);
          if (group.rank() == 0) {
            OnGpu.succeeds(JCudaDriver.cuCtxDestroy(own));
          }
        });
  }

  @Test
  void itMakesNoDifferenceIfJCudaThrows() {
    assertThat(CudaTensors.deviceCount()).isPositive();
    JCudaDriver.setExceptionsEnabled(true);
    try {
      LocalRanks.threads(2, group -> Exercise.allReduce(100_000, 1).check(group, new OnGpu(0)));
      noMemoryIsOneClearMessage();
    } finally {
      JCudaDriver.setExceptionsEnabled(false);
    }
  }

  /** The stand-in copies only memory that is pinned, and within one registration. */
  @Test
  void aPinnedPoolsObjectsCanBeCopiedInTheBackground() {
    try (OnGpu gpu = new OnGpu(0);
        MemoryPool pool =
            MemoryPool.builder(1 << 24)
                .initialSize(1 << 20)
                .pinner(CudaTensors.pinner(0))
                .build()) {
      for (PooledObject object :
          pool.allocate(TensorLayout.of(DType.INT8, 700_000), 5).orElseThrow()) {
        Tensor target = gpu.zeros(DType.INT8, 700_000);
        CUdeviceptr source =
            new CUdeviceptr().withByteOffset(object.segment().fill((byte) 7).address());
        gpu.call(
            () -> JCudaDriver.cuMemcpyAsync(OnGpu.pointerTo(target), source, 700_000, gpu.stream));
        assertThat(target.getLong(699_999)).isEqualTo(7);
      }
    }
  }
}
