package io.muster.collectives;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class ChunksTest {
  @ParameterizedTest
  @CsvSource({
    // bytes, ways, chunk bytes, count, last
    "0,      4, 4096,  1, 0",
    "4096,   4, 4096,  1, 4096",
    "4097,   4, 4096,  2, 1",
    "16384,  4, 4096,  4, 4096",
    "16385,  4, 4160,  4, 3905",
    "130816, 4, 32704, 4, 32704",
    "130817, 4, 16384, 8, 16129",
    "32705,  1, 16384, 2, 16321"
  })
  void cutsEvenlyIntoAMultipleOfTheWays(
      long bytes, int ways, int chunkBytes, long count, int last) {
    Chunks chunks = new Chunks();
    chunks.cut(bytes, ways, 4096, 32704, Chunks.CACHE_LINE);
    assertThat(chunks.chunkBytes()).isEqualTo(chunkBytes);
    assertThat(chunks.count()).isEqualTo(count);
    assertThat(chunks.length(count - 1)).isEqualTo(last);
  }

  @Test
  void chunksCoverAnyTensorAndSplitNoElement() {
    Random random = new Random(1);
    Chunks chunks = new Chunks();
    for (int i = 0; i < 10_000; i++) {
      long bytes = 1 + random.nextLong(1L << random.nextInt(40));
      int maxBytes = 4096 + random.nextInt(300_000);
      chunks.cut(bytes, 1 + random.nextInt(4096), 4096, maxBytes, Chunks.CACHE_LINE);
      long last = chunks.count() - 1;
      assertThat(chunks.chunkBytes() % 64).as("%d bytes", bytes).isZero();
      assertThat(chunks.length(last)).as("%d bytes", bytes).isBetween(1, maxBytes);
      assertThat(chunks.offset(last) + chunks.length(last)).isEqualTo(bytes);
    }
  }

  @Test
  void aShorterTensorEndsInEmptyChunks() {
    Chunks chunks = new Chunks();
    chunks.cut(3 * 4096, 1, 4096, 4096, Chunks.CACHE_LINE);
    assertThat(IntStream.range(0, 3).map(chunk -> chunks.length(chunk, 5000)))
        .containsExactly(4096, 904, 0);
  }
}
