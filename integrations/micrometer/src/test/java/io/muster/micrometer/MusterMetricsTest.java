package io.muster.micrometer;

import static org.assertj.core.api.Assertions.assertThat;

import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.simple.SimpleMeterRegistry;
import io.muster.core.Outcome;
import io.muster.core.Tensor;
import io.muster.core.Work;
import io.muster.testing.LocalRanks;
import org.junit.jupiter.api.Test;

class MusterMetricsTest {
  private final MeterRegistry registry = new SimpleMeterRegistry();

  private double count(String name, String... tags) {
    return registry.get(name).tag("rank", "0").tags(tags).functionCounter().count();
  }

  @Test
  void theMetersFollowTheGroupThroughALoss() {
    LocalRanks.threads(
        3,
        group -> {
          new MusterMetrics(group).bindTo(registry);
          if (group.rank() == 0) {
            Work<Outcome> barrier = group.async().barrier();
            while (count("muster.waited", "peer", "1") + count("muster.waited", "peer", "2")
                < 0.01) {
              Thread.onSpinWait();
            }
            group.send(Tensor.of(new int[2]), 1);
            group.send(Tensor.of(new int[2]), 2);
            barrier.await();
          } else {
            group.recv(Tensor.of(new int[2]), 0);
            group.barrier();
          }
          if (group.rank() < 2) {
            group.barrier();
          }
          if (group.rank() == 0) {
            assertThat(count("muster.collectives")).isEqualTo(2);
            assertThat(count("muster.sends")).isEqualTo(2);
            assertThat(count("muster.view.changes")).isEqualTo(1);
            assertThat(registry.get("muster.members").tag("rank", "0").gauge().value())
                .isEqualTo(2);
            assertThat(registry.get("muster.size").tag("rank", "0").gauge().value()).isEqualTo(3);
          }
        });
  }
}
