package io.muster.core;

/**
 * How the ranks' elements are combined. Every rank gets the same bits, whatever the transport or
 * the timing. The floats of 8 and 16 bits are combined as {@code float} and rounded once.
 *
 * <p>Elements are combined in rank order, with two exceptions. When the ranks are on several hosts
 * and some share a host, a large all-reduce on the host's memory combines each host's ranks first.
 * With two ranks on each of two hosts, a small tensor gets {@code ((a+b)+c)+d} and a large one
 * {@code (a+b)+(c+d)}. Floating-point rounding can then depend on where the ranks are, and on the
 * tensor's size. And on more than 16 hosts, a large all-reduce, reduce or reduce-scatter combines
 * the hosts in trees, which the members, their hosts and the size determine.
 */
public enum ReduceOp implements Reduction {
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
