package io.muster.formats;

import static java.util.Objects.requireNonNull;

import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import java.util.function.BiConsumer;

/**
 * The bytes of a value, readable at any offset. They may be in local memory, on a node, or spread
 * over several parts.
 *
 * @param reader fills a target with the bytes at an offset, which have been checked to exist
 */
public record Payload(long size, BiConsumer<Long, MemorySegment> reader) {
  /** Fills the target with the bytes at an offset. */
  public void read(long offset, MemorySegment target) {
    Objects.checkFromIndexSize(offset, target.byteSize(), size);
    reader.accept(offset, target);
  }

  /** Returns a view of a part. */
  public Payload slice(long start, long length) {
    Objects.checkFromIndexSize(start, length, size);
    return length == size
        ? this
        : new Payload(length, (offset, target) -> read(start + offset, target));
  }

  public static Payload of(byte[] bytes) {
    return of(MemorySegment.ofArray(bytes));
  }

  /** Returns a view of memory. */
  public static Payload of(MemorySegment bytes) {
    return new Payload(
        bytes.byteSize(),
        (offset, target) -> MemorySegment.copy(bytes, offset, target, 0, target.byteSize()));
  }

  /** Returns a view of the parts, end to end. */
  public static Payload join(List<Payload> parts) {
    if (parts.size() == 1) {
      return parts.getFirst();
    }
    TreeMap<Long, Payload> byStart = new TreeMap<>();
    long size = 0;
    for (Payload part : parts) {
      // An empty part has the same start as the next part, which overwrites it here.
      byStart.put(size, part);
      size += part.size();
    }
    return new Payload(
        size,
        (offset, target) -> {
          for (long done = 0, length; done < target.byteSize(); done += length) {
            Map.Entry<Long, Payload> part = requireNonNull(byStart.floorEntry(offset + done));
            long from = offset + done - part.getKey();
            length = Math.min(target.byteSize() - done, part.getValue().size() - from);
            part.getValue().read(from, target.asSlice(done, length));
          }
        });
  }
}
