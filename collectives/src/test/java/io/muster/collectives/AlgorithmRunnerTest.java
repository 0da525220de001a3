package io.muster.collectives;

import static io.muster.collectives.CollectiveFrameType.PREPARED;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.collectives.Signature.Kind;
import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.memory.Span;
import io.muster.core.workspace.Workspace;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** What surrounds an algorithm: retained results, mismatches, missing roots and references. */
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

  @ParameterizedTest
  @EnumSource(
      names = {
        "ALL_REDUCE",
        "REDUCE",
        "REDUCE_SCATTER",
        "BROADCAST",
        "ALL_GATHER",
        "GATHER",
        "SCATTER",
        "ALL_TO_ALL"
      })
  void longChunksGoByReferenceFromTheFirstCallAndCountAsSent(Kind kind) {
    long[] counted = new long[3];
    for (int way = 0; way < 3; way++) {
      try (BareRanks ranks = new BareRanks(BareRanks.oneHost(3), "", way)) {
        ranks.sharesMemory = way > 0;
        ranks.sharesTensors = way > 1;
        new IntCollective(kind, 3, 900_000, 2).run(ranks);

        counted[way] =
            IntStream.range(0, 3).mapToLong(rank -> ranks.traffic(rank).sentBytes()).sum();
        assertThat(
                IntStream.range(0, 3).mapToLong(rank -> ranks.traffic(rank).receivedBytes()).sum())
            .isEqualTo(counted[way]);
        assertThat(ranks.dataBytes(_ -> true)).isEqualTo(way > 0 ? 0 : counted[way]);
      }
    }
    assertThat(counted).containsOnly(counted[0]);
  }

  @Test
  void aRankThatCannotMapIsSentCopiesWhileTheOthersGetReferences() {
    try (BareRanks ranks = new BareRanks(BareRanks.oneHost(3), "", 1)) {
      ranks.sharesMemory = true;
      ranks.cannotMap = 2;

      new IntCollective(Kind.ALL_REDUCE, 3, 600_000, 2).run(ranks);

      assertThat(ranks.dataBytes(frame -> frame.to() == 2))
          .isGreaterThan(2_400_000)
          .isEqualTo(ranks.dataBytes(_ -> true));
    }
  }

  @Test
  void theRanksOfOneHostAmongSeveralReadEachOthersContributionsInPlace() {
    try (BareRanks ranks = new BareRanks(List.of(0L, 0L, 1L, 1L), "", 1)) {
      ranks.sharesMemory = true;

      new IntCollective(Kind.ALL_REDUCE, 4, 600_000, 2).run(ranks);

      assertThat(
              ranks.dataBytes(
                  frame ->
                      frame.from() / 2 == frame.to() / 2
                          && frame.type() == CollectiveFrameType.CONTRIBUTION))
          .isZero();
    }
  }

  /**
   * A peer has yet to read the tensor, which the program could close or change once the call had
   * ended.
   */
  @Test
  void aRankIsNotPreparedBeforeItsSharedTensorHasBeenReleased() {
    try (BareRanks ranks = new BareRanks(BareRanks.oneHost(2), "", 1)) {
      ranks.sharesMemory = true;
      ranks.sharesTensors = true;
      ranks.begin(new IntCollective(Kind.REDUCE_SCATTER, 2, 10_000, 1)::call);
      ranks.runner(0).doWork(ranks.workspace(0));
      ranks.runWithout(0);

      assertThat(ranks.frames(1, CollectiveFrameType.RELEASE)).isOne();
      assertThat(ranks.frames(1, PREPARED)).isZero();
      assertThat(ranks.finish(false)).isTrue();
    }
  }

  /** Rank 0 is prepared while rank 1 has yet to read its undo copy, or to call the barrier. */
  @ParameterizedTest
  @EnumSource(names = {"ALL_REDUCE", "BARRIER"})
  void anAbandonedUndoCopyStaysTakenOnlyIfAPeerMayReadIt(Kind kind) {
    try (BareRanks ranks = new BareRanks(BareRanks.oneHost(2), "", 1)) {
      ranks.sharesMemory = true;
      MemorySegment[] data = {
        MemorySegment.ofArray(new int[16_384]), MemorySegment.ofArray(new int[16_384])
      };
      Signature sum =
          Signature.whole(Kind.ALL_REDUCE, DType.INT32, 16_384, ReduceOp.SUM, Signature.NO_ROOT);
      ranks.begin(rank -> new BareRanks.Call(sum, data[rank], data[rank]));
      assertThat(ranks.finish(false)).isTrue();
      ranks.begin(
          rank ->
              new BareRanks.Call(
                  kind == Kind.BARRIER ? Signature.BARRIER : sum, data[rank], data[rank]));
      if (kind == Kind.ALL_REDUCE) {
        ranks.runner(1).doWork(ranks.workspace(1));
      }
      ranks.runner(0).doWork(ranks.workspace(0));
      Workspace workspace = ranks.workspace(0);
      long offset = workspace.sharedUndoCopy().offsetIn(workspace.heap());

      ranks.runner(0).abandon(workspace);
      workspace.end();
      workspace.close();

      assertThat(workspace.heap().allocate(65_536).offsetIn(workspace.heap()) == offset)
          .isEqualTo(kind == Kind.BARRIER);
    }
  }
}
