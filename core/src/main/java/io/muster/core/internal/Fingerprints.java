package io.muster.core.internal;

/** 64-bit digests of short sequences of numbers. They guard against mistakes, not attackers. */
public final class Fingerprints {
  private Fingerprints() {}

  /** Returns the digest with one more number in it. Different numbers give different results. */
  public static long mix(long digest, long number) {
    long mixed = (digest + 1) * 0x9e3779b97f4a7c15L;
    return (mixed ^ (mixed >>> 32)) * 0xd6e8feb86659fd93L + number;
  }
}
