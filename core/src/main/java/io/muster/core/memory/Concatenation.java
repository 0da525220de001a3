package io.muster.core.memory;

import io.muster.core.DType;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Several tensors as one memory, end to end, without a copy. */
public final class Concatenation implements Memory {
  /** One tensor. */
  public record Part(Memory memory, DType dtype) {}

  private static final Comparator<Part> WIDEST_FIRST =
      (one, other) ->
          one.dtype.byteSize() != other.dtype.byteSize()
              ? other.dtype.byteSize() - one.dtype.byteSize()
              : one.dtype.compareTo(other.dtype);

  private final Part[] parts;

  /** Where each part starts, and then where the last one ends. */
  private final long[] starts;

  private final boolean mixed;
  private final @Nullable Device device;
  private final Span window = new Span();

  /** Joins the parts in this order. */
  public Concatenation(List<Part> all) {
    List<Part> filled = new ArrayList<>(all);
    filled.removeIf(part -> part.memory.byteSize() == 0);
    parts = filled.toArray(new Part[0]);
    starts = new long[parts.length + 1];
    boolean anyOther = false;
    for (int i = 0; i < parts.length; i++) {
      starts[i + 1] = starts[i] + parts[i].memory.byteSize();
      anyOther |= parts[i].dtype != parts[0].dtype;
    }
    mixed = anyOther;
    device = all.isEmpty() ? null : all.getFirst().memory.device();
  }

  /** Joins the parts with the widest elements first, so that no chunk can end within an element. */
  public static Concatenation aligning(List<Part> parts) {
    List<Part> sorted = new ArrayList<>(parts);
    sorted.sort(WIDEST_FIRST);
    return new Concatenation(sorted);
  }

  /** Returns whether two of the parts have a byte in common. */
  public boolean overlapsItself() {
    return anyOverlap(parts, parts);
  }

  /**
   * Returns whether a part of one array has a byte in common with another part of the other. It
   * sweeps over them by address, and compares each with the other side's that reaches furthest.
   */
  private static boolean anyOverlap(Part[] ones, Part[] others) {
    record Sided(Memory memory, int side) {}
    IdentityHashMap<Object, List<Sided>> byArray = new IdentityHashMap<>();
    int sides = ones == others ? 1 : 2;
    for (int side = 0; side < sides; side++) {
      for (Part part : side == 0 ? ones : others) {
        Object array =
            part.memory instanceof HostMemory host ? host.segment().heapBase().orElse(ones) : ones;
        byArray.computeIfAbsent(array, _ -> new ArrayList<>()).add(new Sided(part.memory, side));
      }
    }
    for (List<Sided> sameArray : byArray.values()) {
      sameArray.sort(Comparator.comparingLong(each -> each.memory.address()));
      long[] ends = new long[sides];
      for (Sided each : sameArray) {
        if (each.memory.address() < ends[sides - 1 - each.side]) {
          return true;
        }
        ends[each.side] = Math.max(ends[each.side], each.memory.address() + each.memory.byteSize());
      }
    }
    return false;
  }

  /** Is called with the bytes of one part that start {@code done} bytes into a range. */
  public interface Visitor {
    void visit(Part part, long offsetInPart, long done, long length);
  }

  /** Calls the visitor for each part that a range of bytes touches, in order. */
  public void forEach(long offset, long length, Visitor visitor) {
    long done = 0;
    for (int i = partAt(offset); done < length; i++) {
      long bytes = Math.min(length - done, starts[i + 1] - offset - done);
      visitor.visit(parts[i], offset + done - starts[i], done, bytes);
      done += bytes;
    }
  }

  /** Returns the dtype of the part that holds an offset. */
  public DType dtypeAt(long offset) {
    return parts[partAt(offset)].dtype;
  }

  /** Returns whether its parts have more than one dtype. */
  public boolean isMixed() {
    return mixed;
  }

  @Override
  public Span pointAt(long offset, int maxLength, Span span) {
    int i = partAt(offset);
    int length = (int) Math.min(maxLength, starts[i + 1] - offset);
    return span.point(parts[i].memory.segment(), offset - starts[i], length);
  }

  private int partAt(long offset) {
    int found = Arrays.binarySearch(starts, offset);
    return found >= 0 ? found : -found - 2;
  }

  @Override
  public long byteSize() {
    return starts[parts.length];
  }

  @Override
  public void read(long offset, Span target) {
    move(offset, target, false);
  }

  @Override
  public void write(long offset, Span source) {
    move(offset, source, true);
  }

  private void move(long offset, Span span, boolean write) {
    for (int done = 0, i = partAt(offset); done < span.length(); done += window.length(), i++) {
      long at = offset + done;
      int length = (int) Math.min(span.length() - done, starts[i + 1] - at);
      window.point(span.segment(), span.offset() + done, length);
      if (write) {
        parts[i].memory.write(at - starts[i], window);
      } else {
        parts[i].memory.read(at - starts[i], window);
      }
    }
  }

  @Override
  public void restore(MemorySegment saved) {
    for (int i = 0; i < parts.length && starts[i] < saved.byteSize(); i++) {
      long end = Math.min(starts[i + 1], saved.byteSize());
      parts[i].memory.restore(saved.asSlice(starts[i], end - starts[i]));
    }
  }

  @Override
  public boolean isAlive() {
    for (Part part : parts) { // A stream would leave garbage on the data path.
      if (!part.memory.isAlive()) {
        return false;
      }
    }
    return true;
  }

  @Override
  public boolean isReadOnly() {
    return Stream.of(parts).anyMatch(part -> part.memory.isReadOnly());
  }

  @Override
  public boolean overlaps(Memory other) {
    return other instanceof Concatenation that
        ? (this == that ? parts.length > 0 : anyOverlap(parts, that.parts))
        : Stream.of(parts).anyMatch(part -> part.memory.overlaps(other));
  }

  @Override
  public boolean coincides(Memory other) {
    return this == other;
  }

  @Override
  public @Nullable Device device() {
    return device;
  }

  /** Returns whether a range is not empty, and lies in one part. */
  public boolean isContiguous(long offset, long length) {
    return length > 0 && offset + length <= starts[partAt(offset) + 1];
  }

  /** Returns a view of a range that {@linkplain #isContiguous is contiguous}. */
  @Override
  public Memory slice(long offset, long length) {
    int i = partAt(offset);
    return parts[i].memory.slice(offset - starts[i], length);
  }

  @Override
  public long address() {
    throw new UnsupportedOperationException("A concatenation is not contiguous.");
  }

  @Override
  public MemorySegment segment() {
    throw new UnsupportedOperationException("A concatenation is not contiguous.");
  }
}
