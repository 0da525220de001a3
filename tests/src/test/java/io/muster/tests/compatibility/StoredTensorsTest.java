package io.muster.tests.compatibility;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static org.assertj.core.api.Assertions.assertThat;

import io.muster.core.DType;
import io.muster.core.Tensor;
import io.muster.store.RegisteredBuffer;
import io.muster.store.TensorStore;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;

/** Users may keep what {@code getInto} gave them, so a release's tensor bytes must stay valid. */
class StoredTensorsTest {
  private static final Path SAMPLES = Path.of("src/test/resources/compatibility/tensors-v1.txt");
  private static final HexFormat HEX = HexFormat.of();

  private static TensorStore store;

  @BeforeAll
  static void open() {
    store = TensorStore.embedded();
  }

  @AfterAll
  static void close() {
    store.close();
  }

  static Stream<Arguments> samples() throws IOException {
    return Files.readAllLines(SAMPLES).stream()
        .filter(line -> !line.startsWith("#"))
        .map(line -> line.split(" ", -1))
        .map(
            fields ->
                Arguments.of(
                    DType.valueOf(fields[0]),
                    Stream.of(fields[1].split("x", -1)).mapToLong(Long::parseLong).toArray(),
                    fields[2]));
  }

  @ParameterizedTest(name = "{0} {1}")
  @MethodSource("samples")
  void releasedBytesAreReadWhole(DType dtype, long[] shape, String hex) {
    String key = dtype + Arrays.toString(shape);
    try (RegisteredBuffer buffer =
            store.register(Arena.ofAuto().allocateFrom(JAVA_BYTE, HEX.parseHex(hex)));
        Tensor expected = sample(dtype, shape)) {
      assertThat(store.putTensorFrom(key, buffer)).isTrue();
      Tensor read = store.getTensor(key).orElseThrow();
      assertThat(read.dtype()).isEqualTo(dtype);
      assertThat(read.shape()).isEqualTo(shape);
      assertThat(read.segment().toArray(JAVA_BYTE))
          .isEqualTo(expected.segment().toArray(JAVA_BYTE));
    }
  }

  @ParameterizedTest(name = "{0} {1}")
  @MethodSource("samples")
  void theSameBytesAreWritten(DType dtype, long[] shape, String hex) {
    try (RegisteredBuffer buffer = store.register(Arena.ofAuto().allocate(hex.length()));
        Tensor tensor = sample(dtype, shape)) {
      store.upsertTensor("written", tensor);
      long length = store.getInto("written", buffer).orElseThrow();
      assertThat(HEX.formatHex(buffer.segment().asSlice(0, length).toArray(JAVA_BYTE)))
          .isEqualTo(hex);
    }
  }

  /** Returns the tensor that the release was given. */
  private static Tensor sample(DType dtype, long[] shape) {
    Tensor tensor = Tensor.allocate(dtype, shape);
    for (long i = 0; i < tensor.segment().byteSize(); i++) {
      tensor.segment().set(JAVA_BYTE, i, (byte) ((37 * i + 1) % (dtype == DType.BOOL ? 2 : 256)));
    }
    return tensor;
  }
}
