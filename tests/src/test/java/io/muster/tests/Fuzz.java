package io.muster.tests;

import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Random;

/** Damages inputs for fuzz tests, and measures the heap that decoding them allocates. */
public final class Fuzz {
  /** What one short input may make a decoder allocate, its exception included. */
  public static final long MAX_ALLOCATED_BYTES = 1 << 20;

  private static final long[] EDGES = {
    0,
    1,
    -1,
    2,
    8,
    4095,
    4096,
    4097,
    65_536,
    1 << 24,
    Integer.MAX_VALUE,
    Integer.MIN_VALUE,
    Long.MAX_VALUE,
    Long.MIN_VALUE
  };

  private static final com.sun.management.ThreadMXBean THREADS =
      (com.sun.management.ThreadMXBean) ManagementFactory.getThreadMXBean();

  private Fuzz() {}

  public static long edge(Random random) {
    return EDGES[random.nextInt(EDGES.length)];
  }

  /** Returns a copy with a few bytes or numbers changed, or cut short. */
  public static byte[] damage(byte[] valid, Random random) {
    byte[] bytes = Arrays.copyOf(valid, valid.length + Long.BYTES);
    for (int i = 1 + random.nextInt(3); i > 0; i--) {
      int at = random.nextInt(Math.min(valid.length, 1 << random.nextInt(12)));
      switch (random.nextInt(4)) {
        case 0 -> bytes[at] = (byte) random.nextInt();
        case 1 -> bytes[at] ^= (byte) (1 << random.nextInt(8));
        case 2 -> ByteBuffer.wrap(bytes).putInt(at, (int) edge(random));
        default -> ByteBuffer.wrap(bytes).putLong(at, edge(random));
      }
    }
    return Arrays.copyOf(
        bytes, random.nextInt(4) == 0 ? random.nextInt(bytes.length) : valid.length);
  }

  /** Returns the heap that this thread has allocated so far. */
  public static long allocatedBytes() {
    return THREADS.getCurrentThreadAllocatedBytes();
  }
}
