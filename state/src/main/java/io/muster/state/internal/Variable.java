package io.muster.state.internal;

import io.muster.core.Tensor;
import java.util.List;
import java.util.function.Consumer;

/**
 * One tensor of a job's state. It is lent for one call at a time, because it may have to be copied
 * from a device or out of an object.
 */
public interface Variable {
  TensorSpec spec();

  void read(Consumer<Tensor> reader);

  /** Lends the tensor to be overwritten. */
  void write(Consumer<Tensor> writer);

  /** Returns whether all ranks must have the same values between steps. */
  default boolean isCompared() {
    return true;
  }

  /** Returns a variable that is this very tensor. */
  static Variable of(String name, Tensor tensor) {
    TensorSpec spec = TensorSpec.of(name, tensor.dtype(), tensor.shape());
    return new Variable() {
      @Override
      public TensorSpec spec() {
        return spec;
      }

      @Override
      public void read(Consumer<Tensor> reader) {
        reader.accept(tensor);
      }

      @Override
      public void write(Consumer<Tensor> writer) {
        writer.accept(tensor);
      }
    };
  }

  static List<TensorSpec> specsOf(List<? extends Variable> variables) {
    return variables.stream().map(Variable::spec).toList();
  }
}
