package io.muster.djl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.testing.LocalRanks;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class NDTensorsTest {
  @Test
  void aCollectiveOnAViewChangesTheArray() {
    LocalRanks.threads(
        2,
        group -> {
          try (NDManager manager = NDManager.newBaseManager()) {
            NDArray array = manager.arange(6f).reshape(2, 3);
            group.allReduce(NDTensors.view(array.get(1)), ReduceOp.SUM);
            assertThat(array.toFloatArray()).containsExactly(0, 1, 2, 6, 8, 10);
          }
        });
  }

  @ParameterizedTest
  @EnumSource(
      names = {"BOOLEAN", "INT8", "UINT8", "INT32", "INT64", "FLOAT16", "FLOAT32", "FLOAT64"})
  void everyDtypeGoesThereAndBack(DataType type) {
    try (NDManager manager = NDManager.newBaseManager()) {
      NDArray array =
          manager.create(new float[] {0, 1, 1, 0, 0, 1}, new Shape(2, 3)).toType(type, true);
      Tensor view = NDTensors.view(array);
      assertThat(view.shape()).containsExactly(2, 3);
      assertThat(List.of(view.getDouble(0), view.getDouble(5))).containsExactly(0.0, 1.0);
      NDArray back = NDTensors.toNDArray(manager, view);
      assertThat(back.getDataType()).isEqualTo(type);
      assertThat(back.toByteArray()).isEqualTo(array.toByteArray());
    }
  }

  @Test
  void whatCannotBeSharedIsRefusedAndCanBeCopied() {
    try (NDManager manager = NDManager.newBaseManager()) {
      NDArray turned = manager.arange(6f).reshape(2, 3).transpose();
      assertThatThrownBy(() -> NDTensors.view(turned)).hasMessageContaining("copyOf");
      assertThat(NDTensors.toNDArray(manager, NDTensors.copyOf(turned))).isEqualTo(turned);
      assertThatThrownBy(() -> NDTensors.toNDArray(manager, Tensor.of(new short[1])))
          .hasMessageContaining("no INT16");
      assertThat(NDTensors.view(manager.create(2f)).getDouble(0)).isEqualTo(2);
      assertThat(
              NDTensors.toNDArray(manager, NDTensors.view(manager.zeros(new Shape(0, 3))))
                  .getShape())
          .isEqualTo(new Shape(0, 3));
    }
  }
}
