package io.muster.formats.safetensors;

import io.muster.core.DType;
import java.lang.foreign.ValueLayout;
import java.nio.ByteOrder;
import java.util.List;

/**
 * What a file's header says of a tensor.
 *
 * @param shape empty for a scalar
 * @param begin where its elements start, counted from the end of the header
 */
public record TensorInfo(String name, DType dtype, List<Long> shape, long begin, long end) {
  /** The name that the header keeps for metadata. */
  public static final String METADATA = "__metadata__";

  /** The longest header that the format's own library reads. */
  static final int MAX_HEADER_BYTES = 100_000_000;

  static final ValueLayout.OfLong HEADER_LENGTH =
      ValueLayout.JAVA_LONG_UNALIGNED.withOrder(ByteOrder.LITTLE_ENDIAN);

  /** Returns the name that files have for a dtype. */
  static String codeOf(DType dtype) {
    return switch (dtype) {
      case BOOL -> "BOOL";
      case INT8 -> "I8";
      case UINT8 -> "U8";
      case INT16 -> "I16";
      case INT32 -> "I32";
      case INT64 -> "I64";
      case FLOAT16 -> "F16";
      case BFLOAT16 -> "BF16";
      case FLOAT32 -> "F32";
      case FLOAT64 -> "F64";
      case FLOAT8_E4M3 -> "F8_E4M3";
      case FLOAT8_E5M2 -> "F8_E5M2";
      case UINT16 -> "U16";
      case UINT32 -> "U32";
      case UINT64 -> "U64";
    };
  }

  public long[] extents() {
    return shape.stream().mapToLong(Long::longValue).toArray();
  }
}
