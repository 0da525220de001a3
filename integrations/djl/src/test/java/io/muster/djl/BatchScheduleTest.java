package io.muster.djl;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.djl.BatchSchedule.DatasetSpec;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;

class BatchScheduleTest {
  @Test
  void everySampleIsAssignedOnceAndNoBatchIsTooLargeOrNeedlesslySingle() {
    for (int size = 0; size < 60; size++) {
      for (int batchSize = 1; batchSize <= 5; batchSize++) {
        for (int ranks = 1; ranks <= 5; ranks++) {
          check(new DatasetSpec(size, batchSize, false, null), ranks);
          check(new DatasetSpec(size, batchSize, true, null), ranks);
        }
      }
    }
  }

  private static void check(DatasetSpec spec, int ranks) {
    List<List<Long>> batches = new ArrayList<>();
    for (int index = 0; index < ranks; index++) {
      new BatchSchedule(0, 0, index, ranks)
          .batchIndices(spec, position -> position)
          .forEachRemaining(batches::add);
    }
    long rest = spec.size() % ((long) spec.batchSize() * ranks);
    assertThat(batches.stream().flatMap(List::stream).sorted())
        .as("%s on %d", spec, ranks)
        .isEqualTo(
            LongStream.range(0, spec.size() - (spec.dropLast() ? rest : 0)).boxed().toList());
    int fewest = spec.batchSize() > 2 && rest != 1 ? 2 : 1;
    assertThat(batches)
        .as("%s on %d", spec, ranks)
        .allMatch(batch -> batch.size() >= fewest && batch.size() <= spec.batchSize());
  }
}
