package io.muster.core;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.core.memory.Tensors;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.lang.reflect.Proxy;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import org.junit.jupiter.api.Test;

class TensorTest {
  @Test
  void viewsAnArrayWithoutCopying() {
    float[] array = {1, 2, 3};
    Tensor tensor = Tensor.of(array);
    array[1] = 7.5f;
    assertThat(tensor.getDouble(1)).isEqualTo(7.5);
    assertThat(tensor.getLong(1)).isEqualTo(7);
    assertThat(tensor.shape()).containsExactly(3);
    assertThat(tensor.isDevice()).isFalse();
  }

  @Test
  void readsEveryTypeFromTheSameBits() {
    MemorySegment bits = MemorySegment.ofArray(new short[] {(short) 0xc080});
    assertThat(Tensor.wrap(bits, DType.BOOL).getLong(1)).isEqualTo(1);
    assertThat(Tensor.wrap(bits, DType.INT16).getLong(0)).isEqualTo(-16256);
    assertThat(Tensor.wrap(bits, DType.FLOAT16).getDouble(0)).isEqualTo(-2.25);
    assertThat(Tensor.wrap(bits, DType.BFLOAT16).getDouble(0)).isEqualTo(-4);
    assertThat(Tensor.wrap(MemorySegment.ofArray(new byte[] {-1}), DType.UINT8).getLong(0))
        .isEqualTo(255);
    assertThat(Tensor.of(new long[] {Long.MAX_VALUE - 1}).getLong(0)).isEqualTo(Long.MAX_VALUE - 1);
  }

  @Test
  void wrapsABufferFromPositionToLimit() {
    ByteBuffer buffer = ByteBuffer.allocateDirect(16).order(ByteOrder.nativeOrder());
    buffer.putInt(1).putInt(2).putInt(3).putInt(4).position(4).limit(12);
    Tensor tensor = Tensor.wrap(buffer, DType.INT32);
    assertThat(tensor.segment().toArray(ValueLayout.JAVA_INT)).containsExactly(2, 3);
  }

  @Test
  void refusesWithTheFix() {
    ByteOrder foreign =
        ByteOrder.nativeOrder().equals(ByteOrder.BIG_ENDIAN)
            ? ByteOrder.LITTLE_ENDIAN
            : ByteOrder.BIG_ENDIAN;
    ByteBuffer buffer = ByteBuffer.allocate(8).order(foreign);
    assertThatThrownBy(() -> Tensor.wrap(buffer, DType.FLOAT32))
        .hasMessageContaining("nativeOrder()");
    assertThat(Tensor.wrap(buffer, DType.INT8).count()).isEqualTo(8);
    try (Arena arena = Arena.ofConfined()) {
      assertThatThrownBy(() -> Tensor.wrap(arena.allocate(8), DType.INT8))
          .hasMessageContaining("Arena.ofShared()");
    }
    MemorySegment six = MemorySegment.ofArray(new byte[6]);
    assertThatThrownBy(() -> Tensor.wrap(six, DType.INT32)).hasMessageContaining("multiple of 4");
    assertThatThrownBy(() -> Tensor.wrap(six, DType.INT16, 2, 2))
        .hasMessageContaining("takes 8 bytes");
    assertThatThrownBy(() -> Tensor.allocate(DType.INT8, 2, -1)).hasMessageContaining("negative");
    assertThatThrownBy(() -> Tensor.allocate(DType.INT64, 1L << 40, 1L << 40))
        .hasMessageContaining("too large");
  }

  @Test
  void accessToTensorsCannotBeReplaced() {
    Tensors.Access other =
        (Tensors.Access)
            Proxy.newProxyInstance(
                getClass().getClassLoader(),
                new Class<?>[] {Tensors.Access.class},
                (_, _, _) -> null);
    assertThatThrownBy(() -> Tensors.grantAccess(other)).isInstanceOf(IllegalStateException.class);
    assertThat(Tensors.readable(Tensor.of(new int[3])).byteSize()).isEqualTo(12);
  }

  @Test
  void onlyTheOwnerFrees() {
    Tensor owner = Tensor.allocate(DType.INT32, 2, 3);
    try (Tensor slice = owner.slice(2, 3)) {
      slice.segment().setAtIndex(ValueLayout.JAVA_INT, 0, 9);
      assertThatThrownBy(() -> slice.getLong(3)).isInstanceOf(IndexOutOfBoundsException.class);
    }
    assertThat(owner.segment().toArray(ValueLayout.JAVA_INT)).containsExactly(0, 0, 9, 0, 0, 0);
    owner.close();
    owner.close();
    assertThatThrownBy(() -> owner.getLong(0)).isInstanceOf(IllegalStateException.class);
  }
}
