package io.muster.store;

import io.muster.core.Tensor;
import io.muster.formats.Payload;
import io.muster.store.format.TensorFormat;
import io.muster.store.index.Entry;
import java.lang.foreign.MemorySegment;
import java.util.function.LongFunction;

/** Copies a stored value out to the caller, after checking that its kind and size suit the call. */
final class StoredValues {
  private static final int MAX_ARRAY_BYTES = Integer.MAX_VALUE - 8;

  private StoredValues() {}

  static void expect(Entry.Kind kind, String key, Entry entry) {
    if (kind.isTensor() ? !entry.kind().isTensor() : entry.kind() != kind) {
      throw new IllegalArgumentException(
          switch (entry.kind()) {
            case BYTES -> "\"%s\" holds bytes. Use get or getInto.".formatted(key);
            case TENSOR, SCALAR -> "\"%s\" holds a tensor. Use getTensor.".formatted(key);
            case ROWS -> "\"%s\" holds rows. Use getRows.".formatted(key);
          });
    }
  }

  /**
   * Copies a tensor with its header to the start of some memory, and returns a view of it there.
   */
  static Tensor toTensor(Entry entry, Payload value, LongFunction<MemorySegment> allocate) {
    expect(Entry.Kind.TENSOR, entry.key(), entry);
    return TensorFormat.decode(into(allocate.apply(value.size()), entry.key(), value));
  }

  static byte[] toArray(String key, Payload value) {
    if (value.size() > MAX_ARRAY_BYTES) {
      throw new IllegalArgumentException(
          "\"%s\" has %d bytes, which no array holds. Use getInto.".formatted(key, value.size()));
    }
    byte[] bytes = new byte[(int) value.size()];
    value.read(0, MemorySegment.ofArray(bytes));
    return bytes;
  }

  /** Copies a value to the start of a buffer, and returns the part that was filled. */
  static MemorySegment into(MemorySegment buffer, String key, Payload value) {
    if (value.size() > buffer.byteSize()) {
      throw new IllegalArgumentException(
          "\"%s\" has %d bytes, but the buffer has only %d. Ask size(key) first; a tensor's includes its header."
              .formatted(key, value.size(), buffer.byteSize()));
    }
    MemorySegment target = buffer.asSlice(0, value.size());
    value.read(0, target);
    return target;
  }
}
