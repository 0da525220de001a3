package io.muster.core.reduce;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.memory.Float8;
import io.muster.core.memory.Span;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.security.MessageDigest;
import java.util.HexFormat;
import java.util.List;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.aggregator.ArgumentsAccessor;
import org.junit.jupiter.params.provider.CsvFileSource;

/**
 * The 8-bit floats against a table that {@code make_float8_table.py} has made with PyTorch 2.10.
 */
class Float8Test {
  @ParameterizedTest(name = "{0}")
  @CsvFileSource(resources = "/float8.txt", delimiter = ' ')
  void everyCodeAndEverySumIsAsInPyTorch(ArgumentsAccessor row) throws Exception {
    DType dtype = row.get(0, DType.class);
    Span[] operands = {allocate(), allocate()};
    for (int pair = 0; pair < 1 << 16; pair++) {
      operands[0].segment().set(ValueLayout.JAVA_BYTE, pair, (byte) (pair >> 8));
      operands[1].segment().set(ValueLayout.JAVA_BYTE, pair, (byte) pair);
    }
    Tensor codes = Tensor.wrap(operands[1].segment(), dtype);
    for (int code = 0; code < 256; code++) {
      float value = (float) codes.getDouble(code);
      assertThat(Float.floatToIntBits(value))
          .as("code " + code)
          .isEqualTo(row.getInteger(2 + code));
      assertThat(Float8.of(dtype).narrow(value))
          .isEqualTo((byte) (Float.isNaN(value) ? 0x7f : code));
    }
    for (Kernels kernels : List.of(new JavaKernels(), Kernels.best())) {
      Destination sums = new Destination();
      sums.output.pointInto(allocate(), 0, 1 << 16);
      kernels.reduce(dtype, dtype, ReduceOp.SUM, 2, operands, 0, sums);
      byte[] digest = MessageDigest.getInstance("SHA-256").digest(sums.output.toByteArray());
      assertThat(HexFormat.of().formatHex(digest)).isEqualTo(row.getString(1));
    }
  }

  private static Span allocate() {
    MemorySegment memory = Arena.ofAuto().allocate(1 << 16);
    return new Span().point(memory, 0, 1 << 16);
  }
}
