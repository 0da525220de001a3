package io.muster.core;

/**
 * How the ranks' elements are combined. They are always combined in rank order, so a result does
 * not depend on the tensor's size, the transport or timing. {@code FLOAT16} and {@code BFLOAT16}
 * are combined as {@code float} and rounded once.
 */
public enum ReduceOp {
  /** Integers wrap around. On {@code BOOL} this is "or". */
  SUM,
  /**
   * The sum divided by the number of contributors. For integers this is the exact mean, rounded
   * towards zero. Not for {@code BOOL}.
   */
  AVG,
  /** Integers wrap around. On {@code BOOL} this is "and". */
  PRODUCT,
  /** NaN wins. On {@code BOOL} this is "and". */
  MIN,
  /** NaN wins. On {@code BOOL} this is "or". */
  MAX,
  /** Bitwise "and". Not for floating-point types. */
  BAND,
  /** Bitwise "or". Not for floating-point types. */
  BOR,
  /** Bitwise "exclusive or". Not for floating-point types. */
  BXOR
}
