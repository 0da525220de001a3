package io.muster.spawn;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.spawn.LaunchSpec.Slots;
import java.net.URI;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

class LaunchSpecTest {
  private static LaunchSpec spec(Slots slots) {
    URI rendezvous = URI.create("tcp://localhost:29500");
    return new LaunchSpec(List.of("true"), slots, rendezvous, Map.of("OMP_NUM_THREADS", "8"), true);
  }

  @Test
  void aFounderGetsTheVariablesOfTorchrun() {
    LaunchSpec spec = spec(new Slots(4, 2, 8));
    assertThat(spec.name(1)).isEqualTo("rank 5");
    assertThat(spec.builder(1, false).environment())
        .containsEntry("RANK", "5")
        .containsEntry("WORLD_SIZE", "8")
        .containsEntry("LOCAL_RANK", "1")
        .containsEntry("LOCAL_WORLD_SIZE", "2")
        .containsEntry("MASTER_ADDR", "localhost")
        .containsEntry("MASTER_PORT", "29500")
        .containsEntry("OMP_NUM_THREADS", "8")
        .doesNotContainKey("MUSTER_JOINING");
  }

  @Test
  void aJoinerWithoutASlotGetsNoRank() {
    LaunchSpec spec = spec(new Slots(0, 2, 0));
    assertThat(spec.name(1)).isEqualTo("joiner 1");
    assertThat(spec.builder(1, false).environment())
        .containsEntry("MUSTER_JOINING", "1")
        .doesNotContainKeys("RANK", "WORLD_SIZE");
  }
}
