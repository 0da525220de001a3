package io.muster.core;

import io.muster.core.internal.Nulls;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.Optional;
import java.util.function.BiConsumer;
import org.jspecify.annotations.Nullable;

/**
 * A reduction by a function, for tensors on the host. Its <em>elements</em> have a size of their
 * own, so one may be a record of several of the tensor's numbers.
 *
 * {@snippet :
 * CustomReduction logSum = CustomReduction.of("log-sum", Double.BYTES, (left, right) -> {
 *   for (long at = 0; at < left.byteSize(); at += Double.BYTES) {
 *     double sum = Math.exp(left.get(JAVA_DOUBLE, at)) + Math.exp(right.get(JAVA_DOUBLE, at));
 *     left.set(JAVA_DOUBLE, at, Math.log(sum));
 *   }
 * });
 * group.allReduce(Tensor.of(logs), logSum);
 * }
 *
 * <p>The ranks' elements are always combined from left to right in rank order, as in {@code ((a op
 * b) op c) op d}. So the function need neither commute nor associate.
 */
public final class CustomReduction implements Reduction {
  private static final int MAX_ELEMENT_BYTES = 4096;
  private static final int MAX_NAME_CHARS = 100;

  private final String name;
  private final int elementBytes;
  private final BiConsumer<MemorySegment, MemorySegment> function;
  private final byte @Nullable [] identity;

  /** The only dtype that the function can read, if it says. */
  private final @Nullable DType dtype;

  private CustomReduction(
      String name,
      int elementBytes,
      BiConsumer<MemorySegment, MemorySegment> function,
      byte @Nullable [] identity,
      @Nullable DType dtype) {
    this.name = name;
    this.elementBytes = elementBytes;
    this.function = function;
    this.identity = identity;
    this.dtype = dtype;
  }

  /**
   * Returns a reduction.
   *
   * @param name 1 to 100 characters. Ranks whose names or element sizes differ get {@link
   *     CollectiveMismatchException}.
   * @param elementBytes 1 to 4,096
   * @param function is given two equally long runs of whole elements, and sets each element on the
   *     left to {@code left op right}. The runs are aligned for longs, and valid only during the
   *     call. It runs on any thread, must give the same bits on every rank, and must not use the
   *     group. If it throws, the collective fails on all ranks.
   */
  public static CustomReduction of(
      String name, int elementBytes, BiConsumer<MemorySegment, MemorySegment> function) {
    if (Nulls.refuse("name", name).isEmpty() || name.length() > MAX_NAME_CHARS) {
      throw new IllegalArgumentException(
          "The reduction's name has %d characters. Give it 1 to %d."
              .formatted(name.length(), MAX_NAME_CHARS));
    }
    if (elementBytes < 1 || elementBytes > MAX_ELEMENT_BYTES) {
      throw new IllegalArgumentException(
          "The elements of \"%s\" have %d bytes. Give 1 to %d."
              .formatted(name, elementBytes, MAX_ELEMENT_BYTES));
    }
    return new CustomReduction(name, elementBytes, Nulls.refuse("function", function), null, null);
  }

  /**
   * Returns the minimum with its index, as MPI's {@code MINLOC}. The tensor holds pairs of a value
   * and an index, both of this dtype. Among equal values the lowest index wins, and NaN wins over
   * any number.
   *
   * @param dtype {@code INT32}, {@code INT64}, {@code FLOAT32} or {@code FLOAT64}
   */
  public static CustomReduction minWithIndex(DType dtype) {
    return withIndex("minWithIndex", dtype, false);
  }

  /** Returns the maximum with its index, like {@link #minWithIndex}. */
  public static CustomReduction maxWithIndex(DType dtype) {
    return withIndex("maxWithIndex", dtype, true);
  }

  private static CustomReduction withIndex(String name, DType dtype, boolean isMaximum) {
    IndexedExtreme extreme = new IndexedExtreme(Nulls.refuse("dtype", dtype), isMaximum);
    return new CustomReduction(name, 2 * dtype.byteSize(), extreme, extreme.identity(), dtype);
  }

  /**
   * Returns this reduction with an identity, which an exclusive scan gives its first contributor.
   *
   * @param element one element, on the host. It is copied.
   */
  public CustomReduction withIdentity(Tensor element) {
    byte[] bytes = Nulls.refuse("identity", element).segment().toArray(ValueLayout.JAVA_BYTE);
    if (bytes.length != elementBytes) {
      throw new IllegalArgumentException(
          "The identity of %s is %s. Give exactly one element.".formatted(this, element));
    }
    return new CustomReduction(name, elementBytes, function, bytes, dtype);
  }

  /** Returns the name by which the ranks compare their reductions. */
  public String name() {
    return name;
  }

  /** Returns the size of one element. */
  public int elementBytes() {
    return elementBytes;
  }

  /** Returns a copy of the identity's bytes, if it has one. */
  public Optional<byte[]> identity() {
    return Optional.ofNullable(identity).map(byte[]::clone);
  }

  /** Returns whether it can reduce tensors of a dtype. */
  public boolean accepts(DType tensorDtype) {
    return dtype == null || dtype == tensorDtype;
  }

  /** Applies the function to two runs of elements. */
  public void combine(MemorySegment left, MemorySegment right) {
    function.accept(left, right);
  }

  @Override
  public String toString() {
    return "\""
        + name
        + "\" on "
        + (dtype == null ? elementBytes + "-byte elements" : "pairs of " + dtype);
  }
}
