package io.muster.djl;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.index.NDIndex;
import io.muster.core.Tensor;

/**
 * An array in a form that a collective can take.
 *
 * @param array the original if a tensor can share its memory, or else a copy on the host
 * @param tensor a view of {@code array}
 */
record HostArray(NDArray original, NDArray array, Tensor tensor) {
  /**
   * Wraps an array. If that needs a copy, the copy belongs to the scope, which must be on the CPU.
   */
  static HostArray of(NDArray original, NDManager scope) {
    Tensor view = NDTensors.viewOrNull(original);
    return view != null ? new HostArray(original, original, view) : copyOf(original, scope);
  }

  static HostArray copyOf(NDArray original, NDManager scope) {
    NDArray copy = NDTensors.toNDArray(scope, NDTensors.copyOf(original));
    return new HostArray(original, copy, NDTensors.view(copy));
  }

  /** If {@link #array} is a copy, writes its values into the original's memory. */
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
