package io.muster.tests;

import io.muster.core.Tensor;
import io.muster.gpu.CudaTensors;
import java.lang.foreign.MemorySegment;

/** Where a test's rank keeps its tensors: on the host, or as an {@link OnGpu}. */
interface Place extends AutoCloseable {
  Place HOST = new Place() {};

  /** Returns a rank's place, by a name that can be passed to a process. */
  static Place named(String name, int rank) {
    return name.equals("gpu") ? OnGpu.ofRank(rank) : HOST;
  }

  /** Returns the bytes of a tensor in any place. */
  static byte[] bytesOf(Tensor tensor) {
    byte[] bytes = new byte[Math.toIntExact(tensor.count() * tensor.dtype().byteSize())];
    CudaTensors.copy(tensor, Tensor.wrap(MemorySegment.ofArray(bytes), tensor.dtype()));
    return bytes;
  }

  /** Returns a tensor here with the values of one on the host, which may be that one. */
  default Tensor take(Tensor host) {
    return host;
  }

  /** Gives a tensor here the values of one on the host. */
  default void fill(Tensor target, Tensor host) {
    target.segment().copyFrom(host.segment());
  }

  /** Frees the tensors. The place can still be used. */
  @Override
  default void close() {}
}
