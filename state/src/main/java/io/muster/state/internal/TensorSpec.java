package io.muster.state.internal;

import io.muster.core.DType;
import io.muster.core.memory.Tensors;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/** The name, the dtype and the shape of one tensor of a job's state. */
public record TensorSpec(String name, DType dtype, List<Long> shape) {
  private static final int MAX_TENSORS = 1 << 22;

  public static TensorSpec of(String name, DType dtype, long... shape) {
    return new TensorSpec(name, dtype, LongStream.of(shape).boxed().toList());
  }

  public long[] extents() {
    return shape.stream().mapToLong(Long::longValue).toArray();
  }

  long byteSize() {
    return Tensors.byteSizeOf(dtype, extents());
  }

  /**
   * Returns a sentence on the first tensor in which two lists differ, or null if they have the same
   * ones.
   *
   * @param owner what to call whoever has {@code theirs}
   */
  static @Nullable String firstDifference(
      List<TensorSpec> own, List<TensorSpec> theirs, String owner) {
    Map<String, TensorSpec> unmatched = new LinkedHashMap<>();
    theirs.forEach(spec -> unmatched.put(spec.name, spec));
    for (TensorSpec spec : own) {
      TensorSpec other = unmatched.remove(spec.name);
      if (other == null) {
        return "The tensor \"%s\" is missing from %s.".formatted(spec.name, owner);
      } else if (!other.equals(spec)) {
        return "The tensor \"%s\" is %s%s, but %s%s in %s."
            .formatted(spec.name, spec.dtype, spec.shape, other.dtype, other.shape, owner);
      }
    }
    return unmatched.keySet().stream()
        .findFirst()
        .map(name -> "The tensor \"%s\" is only in %s.".formatted(name, owner))
        .orElse(null);
  }

  static void encodeAll(List<TensorSpec> specs, Encoder to) {
    to.putList(
        specs, (spec, out) -> out.putString(spec.name).putEnum(spec.dtype).putLongs(spec.shape));
  }

  static List<TensorSpec> decodeAll(Decoder from) {
    return from.getList(
        MAX_TENSORS,
        in ->
            new TensorSpec(
                in.getString(Decoder.MAX_TEXT_BYTES), in.getEnum(DType.class), in.getLongs()));
  }
}
