package io.muster.transport;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.math.BigInteger;
import java.util.Collection;

/**
 * The processors that a process may run on.
 *
 * @param affinity a bit for each processor that it is allowed
 * @param cgroup equal for the processes of one machine that share a limit on their processor time
 * @param limit how many processors it may keep busy, by its affinity and by that limit
 */
public record CpuSet(BigInteger affinity, long cgroup, int limit) {
  private static final int MAX_AFFINITY_BYTES = 1025;

  /** Returns the first so many processors, with no further limit. */
  public static CpuSet ofFirst(int count) {
    return new CpuSet(BigInteger.ONE.shiftLeft(count).subtract(BigInteger.ONE), 0, count);
  }

  /**
   * Returns whether a process with this set can have a processor to itself.
   *
   * @param onMachine the sets of all the busy processes of its machine, its own included
   */
  public boolean hasOwnCore(Collection<CpuSet> onMachine) {
    int onTheseCpus = 0;
    int inThisCgroup = 0;
    for (CpuSet other : onMachine) {
      onTheseCpus += affinity.and(other.affinity).signum();
      inThisCgroup += other.cgroup == cgroup ? 1 : 0;
    }
    int cpus = affinity.bitCount();
    return onTheseCpus <= cpus && (limit >= cpus || inThisCgroup <= limit);
  }

  void encode(Encoder out) {
    out.putBytes(affinity.toByteArray()).putLong(cgroup).putInt(limit);
  }

  static CpuSet decode(Decoder in) {
    return new CpuSet(
        new BigInteger(1, in.getBytes(MAX_AFFINITY_BYTES)),
        in.getLong(),
        in.getInt(1, Integer.MAX_VALUE));
  }
}
