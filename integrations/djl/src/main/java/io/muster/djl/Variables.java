package io.muster.djl;

import ai.djl.Device;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import io.muster.core.Tensor;
import io.muster.state.internal.TensorSpec;
import io.muster.state.internal.Variable;
import java.util.function.Consumer;
import java.util.function.Function;

/** Presents DJL's arrays, and numbers that objects hold, as variables of the state. */
final class Variables {
  private record Lent(
      TensorSpec spec,
      boolean isCompared,
      Consumer<Consumer<Tensor>> reading,
      Consumer<Consumer<Tensor>> writing)
      implements Variable {
    @Override
    public void read(Consumer<Tensor> reader) {
      reading.accept(reader);
    }

    @Override
    public void write(Consumer<Tensor> writer) {
      writing.accept(writer);
    }
  }

  private Variables() {}

  static TensorSpec specOf(String name, NDArray array) {
    return TensorSpec.of(name, NDTensors.dtypeOf(array), array.getShape().getShape());
  }

  static Variable ofArray(String name, NDArray array, boolean isCompared) {
    Variable open = ofArray(specOf(name, array), isCompared, array.getManager(), _ -> array);
    Runnable check =
        () -> {
          if (array.isReleased()) {
            throw new IllegalStateException(
                "The array \""
                    + name
                    + "\" has been closed. Keep it open, and change it only in place.");
          }
        };
    return new Lent(
        open.spec(),
        isCompared,
        reader -> {
          check.run();
          open.read(reader);
        },
        writer -> {
          check.run();
          open.write(writer);
        });
  }

  /**
   * Returns a variable whose array is fetched for each call, given a manager that lasts as long.
   */
  static Variable ofArray(
      TensorSpec spec, boolean isCompared, NDManager parent, Function<NDManager, NDArray> array) {
    return new Lent(
        spec,
        isCompared,
        reader -> {
          try (NDManager scope = parent.newSubManager(Device.cpu())) {
            reader.accept(HostArray.of(array.apply(scope), scope).tensor());
          }
        },
        writer -> {
          try (NDManager scope = parent.newSubManager(Device.cpu())) {
            HostArray host = HostArray.of(array.apply(scope), scope);
            writer.accept(host.tensor());
            host.writeBack();
          }
        });
  }

  /**
   * Returns a variable that is a copy of some numbers, and that says when they have been
   * overwritten.
   */
  static Variable ofCopy(String name, Tensor copy, boolean isCompared, Runnable onWritten) {
    return new Lent(
        TensorSpec.of(name, copy.dtype(), copy.shape()),
        isCompared,
        reader -> reader.accept(copy),
        writer -> {
          writer.accept(copy);
          onWritten.run();
        });
  }
}
