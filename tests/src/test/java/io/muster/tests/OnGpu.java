package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.core.DType;
import io.muster.core.Tensor;
import io.muster.gpu.CudaTensors;
import java.util.ArrayList;
import java.util.List;
import java.util.function.IntSupplier;
import jcuda.driver.CUcontext;
import jcuda.driver.CUdevice;
import jcuda.driver.CUdeviceptr;
import jcuda.driver.CUresult;
import jcuda.driver.CUstream;
import jcuda.driver.CUstream_flags;
import jcuda.driver.JCudaDriver;

/**
 * A GPU and a stream. Tensors get their values by a copy that is only queued there, so an operation
 * that does not wait for its stream finds zeros.
 */
final class OnGpu implements Place {
  final int device;
  final CUstream stream = new CUstream();
  private final CUcontext context = new CUcontext();
  private final List<Tensor> tensors = new ArrayList<>();

  OnGpu(int device) {
    StandIn.load();
    assertThat(CudaTensors.deviceName(device)).isNotBlank();
    this.device = device;
    CUdevice handle = new CUdevice();
    succeeds(JCudaDriver.cuDeviceGet(handle, device));
    succeeds(JCudaDriver.cuDevicePrimaryCtxRetain(context, handle));
    call(
        () ->
            JCudaDriver.cuStreamCreateWithPriority(
                stream, CUstream_flags.CU_STREAM_NON_BLOCKING, 0));
  }

  static OnGpu ofRank(int rank) {
    StandIn.load();
    return new OnGpu(rank % Math.max(1, CudaTensors.deviceCount()));
  }

  static void succeeds(int code) {
    assertThat(CUresult.stringFor(code)).isEqualTo("CUDA_SUCCESS");
  }

  static CUdeviceptr pointerTo(Tensor tensor) {
    return new CUdeviceptr().withByteOffset(CudaTensors.devicePointer(tensor));
  }

  /** Makes a call of the test's own. */
  void call(IntSupplier call) {
    succeeds(JCudaDriver.cuCtxPushCurrent(context));
    succeeds(call.getAsInt());
    succeeds(JCudaDriver.cuCtxPopCurrent(new CUcontext()));
  }

  long rawStream() {
    return Long.decode(stream.toString().replaceAll(".*=|]", ""));
  }

  Tensor zeros(DType dtype, long count) {
    tensors.add(CudaTensors.allocate(device, stream, dtype, count));
    return tensors.getLast();
  }

  @Override
  public Tensor take(Tensor host) {
    Tensor tensor = zeros(host.dtype(), host.count());
    fill(tensor, host);
    return tensor;
  }

  @Override
  public void fill(Tensor target, Tensor host) {
    // On the default stream, or filling it would run what is queued on this one.
    Tensor source =
        CudaTensors.allocate(device, CudaTensors.DEFAULT_STREAM, host.dtype(), host.count());
    tensors.add(source);
    CudaTensors.copy(host, source);
    long bytes = host.count() * host.dtype().byteSize();
    if (bytes > 0) {
      call(() -> JCudaDriver.cuMemcpyAsync(pointerTo(target), pointerTo(source), bytes, stream));
    }
  }

  @Override
  public void close() {
    tensors.forEach(Tensor::close);
    tensors.clear();
  }
}
