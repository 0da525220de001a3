package io.muster.collectives;

import static io.muster.collectives.CollectiveFrameType.PREPARED;
import static io.muster.collectives.CollectiveFrameType.TRANSFER;
import static org.assertj.core.api.Assertions.assertThat;

import io.muster.collectives.Signature.Kind;
import io.muster.core.internal.Ranks;
import io.muster.transport.Frame;
import io.muster.transport.chunk.ChunkSender;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * The algorithms with tensors of many windows, in seeded orders. A rank that is late keeps what it
 * is sent, so that must not grow with the tensor, and must fit in its unexpected queues.
 */
class FlowControlTest {
  @ParameterizedTest
  @EnumSource(names = "BARRIER", mode = EnumSource.Mode.EXCLUDE)
  void noAlgorithmFloodsALateRankOrDeadlocks(Kind kind) {
    for (int seed = 0; seed < 8; seed++) {
      int size = 2 + seed % 4;
      int count = kind.dividesInput() || kind.dividesOutput() ? 300_000 : 300_000 * size;
      IntCollective collective =
          new IntCollective(kind, Ranks.where(size, _ -> true), count, seed >= 4, seed);
      try (BareRanks ranks = new BareRanks(BareRanks.oneHost(size), "", seed)) {
        ranks.highLatency = seed % 2 == 1;
        ranks.sharesMemory = seed % 3 == 0;
        int late = new Random(seed).nextInt(64) % size;
        ranks.begin(collective::call);
        ranks.runWithout(late);
        assertThat(ranks.dataBytes(frame -> frame.to() == late))
            .as("%s", collective)
            .isLessThanOrEqualTo((size - 1) * 16L * Frame.MAX_PAYLOAD_BYTES);
        assertThat(ranks.hasFramesInLinks(late)).as("%s overflows a queue", collective).isFalse();
        assertThat(ranks.finish(true)).as("%s", collective).isTrue();
        collective.checkOutputs();
      }
    }
  }

  /** Else a root that gave up could reuse its tensor, and its peer finish with the new bytes. */
  @Test
  void anExporterIsNotPreparedUntilItsBytesHaveBeenRead() {
    IntCollective scatter = new IntCollective(Kind.SCATTER, 2, 1 << 17, 0);
    try (BareRanks ranks = new BareRanks(BareRanks.oneHost(2), "", 0)) {
      ranks.remoteReads = Integer.MAX_VALUE;
      ranks.begin(scatter::call);
      ranks.runWithout(1);
      assertThat(ranks.sent).extracting(BareRanks.Sent::type).containsExactly(TRANSFER);

      assertThat(ranks.finish(false)).isTrue();
      assertThat(ranks.sent)
          .extracting(BareRanks.Sent::type)
          .containsExactly(TRANSFER, TRANSFER, PREPARED, PREPARED);
      scatter.checkOutputs();
    }
  }

  @ParameterizedTest
  @CsvSource({"-4, 0", "0, 2"})
  void onlyALongRangeIsExported(int beyondMinimum, int reads) {
    try (BareRanks ranks = new BareRanks(BareRanks.oneHost(2), "", 0)) {
      ranks.remoteReads = Integer.MAX_VALUE;
      new IntCollective(Kind.SCATTER, 2, (ChunkSender.MIN_EXPORTED_BYTES + beyondMinimum) / 4, 0)
          .run(ranks);
      assertThat(ranks.remoteReads).isEqualTo(Integer.MAX_VALUE - reads);
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 3})
  void whatCannotBeReadRemotelyIsCopiedAndNotExportedAgain(int goodReads) {
    int bytes = 2 << 20;
    try (BareRanks ranks = new BareRanks(BareRanks.oneHost(2), "", goodReads)) {
      ranks.remoteReads = goodReads;
      new IntCollective(Kind.SCATTER, 2, bytes / 4, 0).run(ranks);
      assertThat(ranks.dataBytes(_ -> true)).isEqualTo(bytes - goodReads * (256L << 10));
      assertThat(ranks.hasFramesInLinks(0)).as("an acknowledgement is left unread").isFalse();

      new IntCollective(Kind.SCATTER, 2, bytes / 4, 0).run(ranks);
      assertThat(ranks.sent).allMatch(frame -> frame.from() == 1 || frame.holdsData());
    }
  }
}
