package io.muster.store;

import static java.util.Objects.requireNonNull;

import io.muster.core.Tensor;
import io.muster.formats.Payload;
import io.muster.store.format.TensorFormat;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.lang.reflect.Array;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * Encodes and decodes a <em>cell</em>, one row's value in a leaf column, for each {@link Codec}.
 * JSON-like values are stored with type tags rather than as text, so that every number keeps its
 * Java type.
 */
final class CellFormat {
  /** The length of every cell of an {@code ndarray}: a tag and 64 bits. */
  static final int SCALAR_BYTES = 1 + Long.BYTES;

  // The tags of values that are not scalars. A scalar's tag is the ordinal of its ScalarType.
  private static final int NULL = 16;
  private static final int TEXT = 17;
  private static final int LIST = 18;
  private static final int MAP = 19;
  private static final int PACKED_LIST = 20;
  private static final int ARRAY = 21;

  private CellFormat() {}

  /** Returns whether a codec can store a value, whatever the other rows hold. */
  static boolean fits(Codec codec, Object value) {
    return switch (codec) {
      case RAGGED_TENSOR -> value instanceof Tensor;
      case TYPED_RAGGED ->
          ScalarType.ofArray(value) != null
              || (value instanceof List<?> list
                  && list.stream()
                      .allMatch(item -> item instanceof Number && ScalarType.of(item) != null));
      case NDARRAY -> ScalarType.of(value) != null;
      case BYTES_RAGGED -> value instanceof byte[];
      case UTF8_RAGGED -> isText(value);
      case JSON_RAGGED -> isJson(value, 0);
      case PICKLE_RAGGED_FALLBACK -> true;
    };
  }

  /** Returns whether it is a string that UTF-8 can hold, and so has no lone surrogate. */
  static boolean isText(@Nullable Object value) {
    if (!(value instanceof String text)) {
      return false;
    }
    for (int i = 0, code; i < text.length(); i += Character.charCount(code)) {
      code = text.codePointAt(i);
      if (code >= Character.MIN_SURROGATE && code <= Character.MAX_SURROGATE) {
        return false;
      }
    }
    return true;
  }

  private static boolean isJson(@Nullable Object value, int depth) {
    return switch (value) {
      case null -> true;
      case List<?> list ->
          depth < ColumnValues.MAX_DEPTH && list.stream().allMatch(item -> isJson(item, depth + 1));
      case Map<?, ?> map ->
          depth < ColumnValues.MAX_DEPTH
              && map.entrySet().stream()
                  .allMatch(each -> isText(each.getKey()) && isJson(each.getValue(), depth + 1));
      default -> isText(value) || ScalarType.of(value) != null;
    };
  }

  static void write(Codec codec, Object value, PayloadBuilder out) {
    switch (codec) {
      case RAGGED_TENSOR -> {
        Payload tensor = TensorFormat.encode((Tensor) value);
        out.bytes(tensor).bytes(new byte[Math.floorMod(-tensor.size(), TensorFormat.ALIGNMENT)]);
      }
      case BYTES_RAGGED -> out.bytes((byte[]) value);
      case UTF8_RAGGED -> out.bytes(((String) value).getBytes(StandardCharsets.UTF_8));
      default -> writeTagged(value, out);
    }
  }

  private static void writeTagged(@Nullable Object value, PayloadBuilder out) {
    switch (value) {
      case null -> out.tag(NULL);
      case String text -> {
        byte[] bytes = text.getBytes(StandardCharsets.UTF_8);
        out.tag(TEXT).number(bytes.length, Integer.BYTES).bytes(bytes);
      }
      case List<?> list -> writeList(list, out);
      case Map<?, ?> map -> {
        out.tag(MAP).number(map.size(), Integer.BYTES);
        map.forEach(
            (key, item) -> {
              writeTagged(key, out);
              writeTagged(item, out);
            });
      }
      case Object array when array.getClass().isArray() -> {
        ScalarType type = requireNonNull(ScalarType.ofArray(array));
        int count = Array.getLength(array);
        long length = count * type.layout.byteSize();
        long[] words = new long[Math.toIntExact(Math.ceilDiv(length, Long.BYTES))];
        MemorySegment bytes = MemorySegment.ofArray(words).asSlice(0, length);
        MemorySegment.copy(
            array, 0, bytes, type.layout.withOrder(ByteOrder.LITTLE_ENDIAN), 0, count);
        out.tag(ARRAY).number(count, Integer.BYTES).tag(type.ordinal()).bytes(Payload.of(bytes));
      }
      default -> {
        ScalarType type = requireNonNull(ScalarType.of(value));
        out.tag(type.ordinal()).number(type.toBits.applyAsLong(value), Long.BYTES);
      }
    }
  }

  private static void writeList(List<?> list, PayloadBuilder out) {
    ScalarType type = list.isEmpty() ? null : ScalarType.of(list.getFirst());
    if (type != null && list.stream().allMatch(item -> ScalarType.of(item) == type)) {
      out.tag(PACKED_LIST).number(list.size(), Integer.BYTES).tag(type.ordinal());
      list.forEach(item -> out.number(type.toBits.applyAsLong(item), type.layout.byteSize()));
    } else {
      out.tag(LIST).number(list.size(), Integer.BYTES);
      list.forEach(item -> writeTagged(item, out));
    }
  }

  /** Returns a cell's value. A tensor is a view of the cell. */
  static @Nullable Object read(Codec codec, MemorySegment cell) {
    return switch (codec) {
      case RAGGED_TENSOR -> TensorFormat.decode(cell);
      case BYTES_RAGGED -> cell.toArray(ValueLayout.JAVA_BYTE);
      case UTF8_RAGGED -> new String(cell.toArray(ValueLayout.JAVA_BYTE), StandardCharsets.UTF_8);
      default -> readTagged(cell.asByteBuffer().order(ByteOrder.LITTLE_ENDIAN), 0);
    };
  }

  private static @Nullable Object readTagged(ByteBuffer in, int depth) {
    int tag = in.get();
    if (tag <= NULL) {
      return tag == NULL ? null : ScalarType.tagged(tag).fromBits.apply(in.getLong());
    }
    Objects.checkIndex(depth, ColumnValues.MAX_DEPTH + 1);
    int count = Objects.checkIndex(in.getInt(), in.remaining() + 1);
    return switch (tag) {
      case TEXT -> {
        byte[] bytes = new byte[count];
        in.get(bytes);
        yield new String(bytes, StandardCharsets.UTF_8);
      }
      case MAP -> {
        Map<String, @Nullable Object> map = new LinkedHashMap<>();
        while (count-- > 0) {
          map.put(String.valueOf(readTagged(in, depth + 1)), readTagged(in, depth + 1));
        }
        yield map;
      }
      case ARRAY -> readArray(in, ScalarType.tagged(in.get()), count);
      default -> {
        ScalarType packed = tag == PACKED_LIST ? ScalarType.tagged(in.get()) : null;
        List<@Nullable Object> list = new ArrayList<>();
        while (count-- > 0) {
          list.add(packed == null ? readTagged(in, depth + 1) : readPacked(in, packed));
        }
        yield list;
      }
    };
  }

  private static Object readArray(ByteBuffer in, ScalarType type, int count) {
    Object array = Array.newInstance(type.layout.carrier(), count);
    ValueLayout layout = type.layout.withOrder(ByteOrder.LITTLE_ENDIAN);
    MemorySegment.copy(MemorySegment.ofBuffer(in), layout, 0, array, 0, count);
    return array;
  }

  private static Object readPacked(ByteBuffer in, ScalarType type) {
    long bits = 0;
    for (int i = 0; i < type.layout.byteSize(); i++) {
      bits |= Byte.toUnsignedLong(in.get()) << (i * Byte.SIZE);
    }
    return type.fromBits.apply(bits);
  }
}
