package io.muster.state.internal;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.state.internal.MirrorPlacement.Place;
import java.util.List;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;

class MirrorPlacementTest {
  private static int[] keepersOn(long... machines) {
    return MirrorPlacement.keepers(
        LongStream.of(machines).mapToObj(machine -> new Place(machine, machine)).toList());
  }

  @Test
  void aMirrorIsOnAnotherMachineIfThereIsOne() {
    assertThat(keepersOn(1, 1, 2, 2)).containsExactly(2, 3, 0, 1);
    assertThat(keepersOn(1, 1, 1, 2)).containsExactly(3, 3, 3, 0);
    assertThat(keepersOn(1, 1, 1)).containsExactly(1, 2, 0);
  }

  @Test
  void orElseInAnotherContainer() {
    assertThat(MirrorPlacement.keepers(List.of(new Place(1, 1), new Place(1, 1), new Place(1, 2))))
        .containsExactly(2, 2, 0);
  }
}
