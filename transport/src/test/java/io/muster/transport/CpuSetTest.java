package io.muster.transport;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.transport.host.HostIdentity;
import java.math.BigInteger;
import java.util.List;
import org.junit.jupiter.api.Test;

class CpuSetTest {
  private static CpuSet cpus(long affinity, long cgroup, int limit) {
    return new CpuSet(BigInteger.valueOf(affinity), cgroup, limit);
  }

  private static boolean firstHasOwnCore(CpuSet... all) {
    return all[0].hasOwnCore(List.of(all));
  }

  @Test
  void unboundRanksNeedACoreEach() {
    CpuSet two = CpuSet.ofFirst(2);
    assertThat(firstHasOwnCore(two, two)).isTrue();
    assertThat(firstHasOwnCore(two, two, two)).isFalse();
  }

  @Test
  void aRankThatIsBoundHasItsCoreUnlessAnotherIsBoundToIt() {
    assertThat(firstHasOwnCore(cpus(0b01, 0, 1), cpus(0b10, 0, 1))).isTrue();
    assertThat(firstHasOwnCore(cpus(0b01, 0, 1), cpus(0b01, 0, 1))).isFalse();
  }

  @Test
  void aLimitCountsOnlyForTheRanksThatShareIt() {
    assertThat(firstHasOwnCore(cpus(0b1111, 1, 1), cpus(0b1111, 2, 1))).isTrue();
    assertThat(firstHasOwnCore(cpus(0b1111, 1, 1), cpus(0b1111, 1, 1))).isFalse();
  }

  @Test
  void thisProcessFindsAtLeastTheProcessorsThatTheJvmUses() {
    assertThat(HostIdentity.cpus().affinity().bitCount())
        .isGreaterThanOrEqualTo(Runtime.getRuntime().availableProcessors());
  }
}
