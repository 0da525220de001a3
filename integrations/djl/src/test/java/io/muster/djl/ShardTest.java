package io.muster.djl;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.ArrayList;
import java.util.List;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;

class ShardTest {
  @Test
  void everySampleIsDealtOnceAndNoBatchIsTooLargeOrNeedlesslySingle() {
    for (int size = 0; size < 60; size++) {
      for (int batchSize = 1; batchSize <= 5; batchSize++) {
        for (int ranks = 1; ranks <= 5; ranks++) {
          check(new Shard.Deck(size, batchSize, false, null), ranks);
          check(new Shard.Deck(size, batchSize, true, null), ranks);
        }
      }
    }
  }

  private static void check(Shard.Deck deck, int ranks) {
    List<List<Long>> batches = new ArrayList<>();
    for (int index = 0; index < ranks; index++) {
      new Shard(0, 0, index, ranks).deal(deck, place -> place).forEachRemaining(batches::add);
    }
    long rest = deck.size() % ((long) deck.batchSize() * ranks);
    assertThat(batches.stream().flatMap(List::stream).sorted())
        .as("%s on %d", deck, ranks)
        .isEqualTo(
            LongStream.range(0, deck.size() - (deck.dropLast() ? rest : 0)).boxed().toList());
    int fewest = deck.batchSize() > 2 && rest != 1 ? 2 : 1;
    assertThat(batches)
        .as("%s on %d", deck, ranks)
        .allMatch(batch -> batch.size() >= fewest && batch.size() <= deck.batchSize());
  }
}
