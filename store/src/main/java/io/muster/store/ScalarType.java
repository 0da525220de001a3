package io.muster.store;

import java.lang.foreign.ValueLayout;
import java.util.List;
import java.util.function.LongFunction;
import java.util.function.ToLongFunction;
import org.jspecify.annotations.Nullable;

/**
 * The types of boxed numbers and booleans, with their conversions to and from 64 bits. The ordinal
 * is the tag in a stored cell.
 */
@SuppressWarnings("ImmutableEnumChecker") // The layouts and the functions have no state.
enum ScalarType {
  BOOLEAN(
      Boolean.class, ValueLayout.JAVA_BOOLEAN, value -> (Boolean) value ? 1 : 0, bits -> bits != 0),
  BYTE(Byte.class, ValueLayout.JAVA_BYTE, value -> (Byte) value, bits -> (byte) bits),
  SHORT(
      Short.class, ValueLayout.JAVA_SHORT_UNALIGNED, value -> (Short) value, bits -> (short) bits),
  INT(Integer.class, ValueLayout.JAVA_INT_UNALIGNED, value -> (Integer) value, bits -> (int) bits),
  LONG(Long.class, ValueLayout.JAVA_LONG_UNALIGNED, value -> (Long) value, bits -> bits),
  FLOAT(
      Float.class,
      ValueLayout.JAVA_FLOAT_UNALIGNED,
      value -> Float.floatToRawIntBits((Float) value),
      bits -> Float.intBitsToFloat((int) bits)),
  DOUBLE(
      Double.class,
      ValueLayout.JAVA_DOUBLE_UNALIGNED,
      value -> Double.doubleToRawLongBits((Double) value),
      Double::longBitsToDouble);

  private static final List<ScalarType> ALL = List.of(values());

  private final Class<?> box;

  final ValueLayout layout;

  final ToLongFunction<Object> toBits;

  final LongFunction<Object> fromBits;

  ScalarType(
      Class<?> box,
      ValueLayout layout,
      ToLongFunction<Object> toBits,
      LongFunction<Object> fromBits) {
    this.box = box;
    this.layout = layout;
    this.toBits = toBits;
    this.fromBits = fromBits;
  }

  static ScalarType tagged(int tag) {
    return ALL.get(tag);
  }

  static @Nullable ScalarType of(@Nullable Object value) {
    for (ScalarType scalar : ALL) {
      if (scalar.box.isInstance(value)) {
        return scalar;
      }
    }
    return null;
  }

  /** Returns the elements' type, if the value is an array of numbers wider than a byte. */
  static @Nullable ScalarType ofArray(Object value) {
    for (ScalarType scalar : ALL) {
      if (scalar.layout.byteSize() > 1
          && scalar.layout.carrier() == value.getClass().getComponentType()) {
        return scalar;
      }
    }
    return null;
  }
}
