package io.muster.collectives;

import static io.muster.collectives.CollectiveFrameType.OFFER;
import static io.muster.collectives.CollectiveFrameType.OFFER_ACK;
import static io.muster.collectives.CollectiveFrameType.OFFER_REFUSED;
import static io.muster.collectives.CollectiveFrameType.PREPARED;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.collectives.Signature.Kind;
import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.memory.Span;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** What surrounds an algorithm: retained results, mismatches, missing roots and shared buffers. */
class AlgorithmRunnerTest {
  @ParameterizedTest
  @EnumSource(names = {"ALL_REDUCE", "BROADCAST", "ALL_GATHER", "REDUCE_SCATTER", "ALL_TO_ALL"})
  void aRankThatHasReceivedNothingCompletesItsOutputFromARetainedResult(Kind kind) {
    IntCollective finished = new IntCollective(kind, 3, 10, 1);
    IntCollective interrupted = new IntCollective(kind, 3, 10, 1);
    Span retained = new Span();
    try (BareRanks ranks = new BareRanks(BareRanks.oneHost(3), "", 1)) {
      finished.run(ranks);
      ranks.runner(0).retainResult(retained);

      ranks.begin(interrupted::call);
      assertThat(ranks.runner(2).isSinglePhase()).isTrue();
      ranks.runner(2).adoptResult(ranks.workspace(2), retained);
      interrupted.checkOutput(2);
    }
  }

  @Test
  void aCollectiveWithACommitBarrierRetainsNothingAndCannotBeAdoptedUnfinished() {
    Span retained = new Span();
    try (BareRanks ranks = new BareRanks(BareRanks.oneHost(2), "", 1)) {
      new IntCollective(Kind.BROADCAST, 2, 10_000, 1).run(ranks);
      ranks.runner(0).retainResult(retained);
      assertThat(retained.length()).isZero();

      ranks.begin(new IntCollective(Kind.BROADCAST, 2, 10_000, 2)::call);
      assertThatThrownBy(() -> ranks.runner(1).adoptResult(ranks.workspace(1), retained))
          .isInstanceOf(AssertionError.class);
    }
  }

  @Test
  void framesOfADifferentCallAreAMismatchAndTouchNothing() {
    List<IntCollective> calls =
        List.of(
            new IntCollective(Kind.ALL_REDUCE, 2, 10, 1),
            new IntCollective(Kind.ALL_GATHER, 2, 10, 1));
    try (BareRanks ranks = new BareRanks(BareRanks.oneHost(2), "", 1)) {
      ranks.begin(rank -> calls.get(rank).call(rank));
      assertThat(ranks.finish(true)).isFalse();
      for (int rank = 0; rank < 2; rank++) {
        assertThat(ranks.runner(rank).sawMismatch()).isTrue();
        assertThat(ranks.runner(rank).awaitedPeer()).isEqualTo(1 - rank);
      }
      assertThat(calls.get(1).call(1).output().toArray(ValueLayout.JAVA_INT)).containsOnly(-1);
    }
  }

  @Test
  void aCallWhoseRootIsMissingIsOnlyABarrier() {
    Signature signature = Signature.whole(Kind.BROADCAST, DType.INT8, 8, ReduceOp.SUM, 1);
    MemorySegment data = MemorySegment.ofArray(new byte[8]);
    try (BareRanks ranks =
        new BareRanks(BareRanks.oneHost(2), List.of(0, 2), "algorithm=chain", 1)) {
      ranks.begin(_ -> new BareRanks.Call(signature, data, data));
      assertThat(ranks.finish(false)).isTrue();
      assertThat(ranks.runner(0).isRootless()).isTrue();
      assertThat(ranks.sent).extracting(BareRanks.Sent::type).containsExactly(PREPARED, PREPARED);
    }
  }

  @Test
  void aSharedBufferIsOfferedOnceAndUsedFromTheNextCall() {
    try (BareRanks ranks = new BareRanks(BareRanks.oneHost(3), "", 1)) {
      new IntCollective(Kind.ALL_REDUCE, 3, 1000, 0).run(ranks);
      assertThat(ranks.sharedBuffers).isEmpty();

      new IntCollective(Kind.ALL_REDUCE, 3, 30_000, 1).run(ranks);
      assertThat(List.of(ranks.frames(0, OFFER), ranks.frames(0, OFFER_ACK))).containsOnly(2L);
      assertThat(ranks.dataBytes(_ -> true)).isEqualTo(4 * 120_000);
      assertThat(ranks.openMappings).isEqualTo(9);

      long before = IntStream.range(0, 3).mapToLong(rank -> ranks.traffic(rank).sentBytes()).sum();
      new IntCollective(Kind.ALL_REDUCE, 3, 300_000, 2).run(ranks);
      assertThat(ranks.sent).allMatch(frame -> frame.type() != OFFER && frame.length() <= 8);
      assertThat(IntStream.range(0, 3).mapToLong(rank -> ranks.traffic(rank).sentBytes()).sum())
          .as("bytes that are read in place count as sent")
          .isEqualTo(before + 4 * 1_200_000);

      new IntCollective(Kind.REDUCE, 3, 30_000, 3).run(ranks);
      assertThat(ranks.dataBytes(_ -> true)).as("a reduce is not staged").isEqualTo(2 * 120_000);
    }
  }

  @Test
  void aRankWhoseBufferIsRefusedGoesOnCopyingBesideOneThatRefersToItsOwn() {
    try (BareRanks ranks = new BareRanks(BareRanks.oneHost(3), "", 1)) {
      ranks.cannotMap = 2;
      new IntCollective(Kind.ALL_REDUCE, 3, 300_000, 1).run(ranks);
      assertThat(ranks.frames(2, OFFER_REFUSED)).isEqualTo(2);

      new IntCollective(Kind.ALL_REDUCE, 3, 600_000, 2).run(ranks);
      assertThat(ranks.sent).noneMatch(frame -> frame.type() == OFFER);
      assertThat(ranks.dataBytes(frame -> frame.from() == 0)).isGreaterThan(2_400_000);
      assertThat(ranks.dataBytes(frame -> frame.from() == 2)).isLessThan(1000);
    }
  }
}
