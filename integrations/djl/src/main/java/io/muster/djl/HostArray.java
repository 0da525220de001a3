package io.muster.djl;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.index.NDIndex;
import io.muster.core.Tensor;

/** An array as a collective can take it: itself if a tensor can share its memory, else a copy. */
record HostArray(NDArray original, NDArray array, Tensor tensor) {
  /** Makes any copy in the scope, which must be on the CPU. */
  static HostArray of(NDArray original, NDManager scope) {
    Tensor view = NDTensors.viewOrNull(original);
    return view != null ? new HostArray(original, original, view) : copyOf(original, scope);
  }

  static HostArray copyOf(NDArray original, NDManager scope) {
    NDArray copy = NDTensors.toNDArray(scope, NDTensors.copyOf(original));
    return new HostArray(original, copy, NDTensors.view(copy));
  }

  /** Gives the original the values of its copy, in the memory that it has. */
  void writeBack() {
    if (array != original) {
      try (NDArray untracked = original.stopGradient()) {
        untracked.set(
            new NDIndex("..."),
            array.reshape(original.getShape()).toDevice(original.getDevice(), false));
      }
    }
  }
}
