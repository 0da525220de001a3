package io.muster.group.collective;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.collectives.Signature;
import io.muster.core.CollectiveMismatchException;
import io.muster.core.DType;
import io.muster.core.OperationTimeoutException;
import io.muster.core.Outcome;
import io.muster.core.RankFailedException;
import io.muster.core.ReduceOp;
import io.muster.core.RevokedException;
import io.muster.core.internal.Operation;
import io.muster.core.memory.BufferPool;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.elastic.Admission;
import io.muster.elastic.Decision;
import io.muster.elastic.Decision.Verdict;
import io.muster.elastic.FailureDetector;
import io.muster.elastic.JoinRequests;
import io.muster.elastic.Membership;
import io.muster.elastic.Revocation;
import io.muster.group.membership.LeaveProtocol;
import io.muster.group.membership.RevocationState;
import io.muster.group.peers.GroupLanes;
import io.muster.group.peers.PeerLinks;
import io.muster.group.runtime.InMemoryNetworks;
import io.muster.transport.Network;
import io.muster.transport.TrafficCounters;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** The sequencer and the state machine of a collective, under decisions that the test makes up. */
class SequencerTest {
  private static final long LEASE_NS = 1_000_000_000;

  /** Enough elements for the commit barrier, and for several chunks. */
  private static final int LARGE = 40_000;

  private final InMemoryNetworks networks = new InMemoryNetworks(3);
  private final Membership founding = Membership.founding(networks.addresses());
  private long nowNs;
  private final List<Rank> ranks = List.of(new Rank(0), new Rank(1), new Rank(2));
  private final Rank zero = ranks.get(0);
  private final Rank one = ranks.get(1);
  private final Rank two = ranks.get(2);

  private final class Rank implements CollectiveListener, RevocationState.Host {
    final List<String> transitions = new ArrayList<>();
    final PeerLinks links;
    final GroupLanes lanes;
    final CollectiveRun run;
    final Sequencer sequencer;
    int reruns;

    Rank(int rank) {
      Network network = networks.of(rank);
      FailureDetector detector =
          new FailureDetector(network, LEASE_NS, FailureDetector.MAX_MEMBERS_WITHOUT_RELAY, 0);
      network.watch(detector);
      links = new PeerLinks(network, detector, LEASE_NS, new BufferPool());
      links.update(founding, _ -> "", 0);
      lanes =
          new GroupLanes(links, GroupLanes.ROOT_GROUP_ID, founding, rank, new TrafficCounters());
      RevocationState revocation = new RevocationState(0, this);
      CollectiveOp.Context context =
          new CollectiveOp.Context(new JoinRequests(network, detector), revocation, () -> nowNs);
      run = new CollectiveRun(lanes, founding, context, detector, this);
      sequencer = new Sequencer("", run, revocation, this, null);
    }

    CollectiveOp sum(int[] data) {
      return sum(MemorySegment.ofArray(data));
    }

    CollectiveOp sum(MemorySegment data) {
      Memory memory = new HostMemory(data);
      Signature signature =
          Signature.whole(
              Signature.Kind.ALL_REDUCE,
              DType.INT32,
              data.byteSize() / 4,
              ReduceOp.SUM,
              Signature.NO_ROOT);
      return submit(new CollectiveOp().set(signature, memory, memory));
    }

    <T extends CollectiveOp> T submit(T op) {
      sequencer.submit(op);
      return op;
    }

    int cycle() {
      return sequencer.doWork() + links.flush();
    }

    void decide(Decision decision) {
      lanes.update(decision.membership());
      sequencer.onDecision(decision, nowNs);
    }

    @Override
    public void onStart(Operation<?> operation) {}

    @Override
    public void onRerun() {
      reruns++;
    }

    @Override
    public void onTransition(
        long sequence, CollectiveState from, CollectiveState to, String reason) {
      transitions.add("#" + sequence + " " + from + ">" + to);
    }

    @Override
    public List<RevocationState> subgroupRevocations() {
      return List.of();
    }

    @Override
    public void onRevocationRequested() {}

    @Override
    public void onResumed() {
      sequencer.reopen();
    }
  }

  @BeforeEach
  void grantLeases() {
    networks.exchangeHeartbeats(0);
  }

  @AfterEach
  void close() {
    ranks.forEach(rank -> rank.sequencer.close());
  }

  private static void runUntilQuiet(Rank... running) {
    while (Stream.of(running).mapToInt(Rank::cycle).sum() > 0) {}
  }

  private static int[] filled(int count, int value) {
    int[] data = new int[count];
    Arrays.fill(data, value);
    return data;
  }

  /** Returns the decision that begins a round with the lowest few ranks. */
  private Decision decision(
      int round, int members, long firstUndecided, Verdict verdict, byte[] retained) {
    boolean revoked = verdict == Verdict.REVOKED;
    Membership next =
        new Membership(
            round, 3 - members, revoked ? round : 0, 3, founding.members().headMap(members));
    Revocation revocation = revoked ? new Revocation(0, "revoked") : null;
    return new Decision(
        next,
        firstUndecided,
        retained,
        verdict,
        "verdict",
        List.of(),
        List.of(),
        List.of(),
        revocation);
  }

  private Decision decision(int round, int members, long firstUndecided, Verdict verdict) {
    return decision(round, members, firstUndecided, verdict, new byte[0]);
  }

  @Test
  void callsRunOneAtATimeInCallOrderAndReportNoTransition() {
    List<CollectiveOp> large = ranks.stream().map(rank -> rank.sum(filled(LARGE, 1))).toList();
    int[] second = {5};
    CollectiveOp small = zero.sum(second);
    runUntilQuiet(zero, one, two);
    assertThat(large).allMatch(op -> op.isDone() && op.sequence() == 0);
    assertThat(zero.sequencer.current()).isSameAs(small);
    assertThat(zero.run.state()).isEqualTo(CollectiveState.RUNNING);

    one.sum(new int[] {6});
    two.sum(new int[] {7});
    runUntilQuiet(zero, one, two);
    assertThat(second).containsExactly(18);
    assertThat(small.sequence()).isEqualTo(1);
    assertThat(zero.sequencer.lastCommitted()).isEqualTo(1);
    assertThat(zero.transitions).isEmpty();
  }

  @Test
  void aRerunRestoresTheInputAndRunsOverTheSurvivors() {
    int[] data = filled(LARGE, 1);
    CollectiveOp op = zero.sum(data);
    one.sum(filled(LARGE, 10));
    two.sum(filled(LARGE, 100));
    while (IntStream.of(data).allMatch(value -> value == 1)) {
      assertThat(zero.cycle() + one.cycle() + two.cycle()).isPositive();
    }
    assertThat(zero.sequencer.view().active()).hasSize(3);

    zero.decide(decision(1, 2, 0, Verdict.RERUN));
    assertThat(data).containsOnly(1);
    one.decide(decision(1, 2, 0, Verdict.RERUN));
    runUntilQuiet(zero, one);
    assertThat(data).containsOnly(11);
    assertThat(op.result()).isEqualTo(new Outcome(1, List.of(0, 1)));
    assertThat(zero.sequencer.view().active()).containsExactly(0, 1);
    assertThat(zero.reruns).isEqualTo(1);
    assertThat(zero.transitions)
        .containsExactly(
            "#0 RUNNING>WAITING_TO_START", "#0 WAITING_TO_START>RUNNING", "#0 RUNNING>DONE");
  }

  @Test
  void aRankThatLacksACommittedResultAdoptsItWithTheOldContributors() {
    int[] lacking = {10};
    CollectiveOp finished = zero.sum(new int[] {1});
    CollectiveOp behind = one.sum(lacking);
    one.cycle();
    two.sum(new int[] {100});
    runUntilQuiet(zero, two);
    assertThat(finished.isDone()).isTrue();
    assertThat(behind.isDone()).isFalse();

    one.decide(decision(1, 2, 1, Verdict.RERUN, zero.sequencer.retainedResult()));
    assertThat(lacking).containsExactly(111);
    assertThat(behind.result())
        .isEqualTo(finished.result())
        .isEqualTo(new Outcome(0, List.of(0, 1, 2)));
    assertThat(one.sequencer.view().active()).as("until the next collective").hasSize(3);
    assertThat(one.reruns).isZero();
  }

  @Test
  void aCollectiveIsNotCommittedWithoutLeases() {
    CollectiveOp op = zero.sum(filled(LARGE, 1));
    one.sum(filled(LARGE, 1));
    two.sum(filled(LARGE, 1));
    nowNs = LEASE_NS;
    runUntilQuiet(zero, one, two);
    assertThat(zero.run.state()).isEqualTo(CollectiveState.AWAITING_LEASE);
    assertThat(op.isDone()).isFalse();

    networks.exchangeHeartbeats(nowNs);
    zero.cycle();
    assertThat(op.result().contributors()).hasSize(3);
    assertThat(zero.transitions)
        .containsExactly("#0 RUNNING>AWAITING_LEASE", "#0 AWAITING_LEASE>DONE");
  }

  @Test
  void aCollectiveThatAwaitsItsLeaseCanStillBeUndone() {
    int[] data = filled(LARGE, 1);
    CollectiveOp op = zero.sum(data);
    one.sum(filled(LARGE, 1));
    two.sum(filled(LARGE, 1));
    nowNs = LEASE_NS;
    runUntilQuiet(zero, one, two);
    assertThat(data).containsOnly(3);

    zero.decide(decision(1, 2, 0, Verdict.RANK_FAILED));
    assertThat(op.failure()).isInstanceOf(RankFailedException.class);
    assertThat(data).containsOnly(1);
  }

  @Test
  void aLateRankMeetsEachVerdictInItsOwnCall() {
    zero.decide(decision(1, 3, 0, Verdict.TIMED_OUT));
    zero.decide(decision(2, 2, 1, Verdict.RANK_FAILED));
    assertThat(zero.sequencer.position()).isEqualTo(2);

    assertThat(zero.sum(new int[1]).failure()).isInstanceOf(OperationTimeoutException.class);
    assertThat(zero.sequencer.view().active()).hasSize(3);
    assertThat(zero.sum(new int[1]).failure()).isInstanceOf(RankFailedException.class);
    assertThat(zero.sequencer.view().active()).hasSize(2);
    assertThat(zero.sum(new int[1]).isDone()).isFalse();
  }

  @Test
  void aFaultOnThisRankWaitsForAVerdictAndThenThrowsItsOwnCause() {
    CollectiveOp op;
    try (Arena arena = Arena.ofConfined()) {
      op = zero.sum(arena.allocate(4));
    }
    runUntilQuiet(zero);
    assertThat(zero.run.state()).isEqualTo(CollectiveState.FAULTED);
    assertThat(zero.sequencer.pendingCall(false).description().text())
        .contains("which failed there");

    zero.decide(decision(1, 3, 0, Verdict.RERUN));
    assertThat(zero.run.state()).as("a rerun does not clear it").isEqualTo(CollectiveState.FAULTED);
    zero.decide(decision(2, 3, 0, Verdict.MISMATCH));
    assertThat(op.failure())
        .hasMessageContaining("failed on this rank")
        .hasCauseInstanceOf(IllegalStateException.class);
    assertThat(op.sequence()).isZero();
  }

  @Test
  void aRefusedCallUsesUpASequenceNumber() {
    CollectiveOp refused =
        zero.submit(CollectiveOp.refused("allReduce", new IllegalArgumentException("no")));
    CollectiveOp next = zero.sum(new int[1]);
    assertThat(zero.run.state()).isEqualTo(CollectiveState.FAULTED);

    zero.decide(decision(1, 3, 0, Verdict.MISMATCH));
    assertThat(refused.failure()).isInstanceOf(CollectiveMismatchException.class);
    assertThat(zero.sequencer.current()).isSameAs(next);
    assertThat(zero.sequencer.sequence()).isEqualTo(1);
  }

  @Test
  void anAdmissionWaitsForItsCandidatesBeforeItStarts() {
    zero.sequencer.extendTo(5);
    assertThat(zero.sequencer.view().size()).isEqualTo(5);
    assertThat(zero.sequencer.tick(0)).isFalse();
    assertThat(zero.run.state()).isEqualTo(CollectiveState.WAITING_TO_START);
    assertThat(zero.sequencer.awaitedRanks()).containsExactly(3, 4);
  }

  @Test
  void anExtensionHasTheDeadlineOfTheCallAfterIt() {
    zero.sequencer.extendTo(4);
    zero.sequencer.tick(100);
    zero.sequencer.tick(500);
    assertThat(zero.sequencer.waitedNs(500)).isZero();
    zero.sum(new int[1]);
    zero.sequencer.tick(700);
    assertThat(zero.sequencer.waitedNs(700)).isEqualTo(200);
  }

  @Test
  void admittingNobodyNeedsNoDecision() {
    List<AdmitOp> calls =
        ranks.stream().map(rank -> rank.submit(new AdmitOp(Admission.WAITING))).toList();
    runUntilQuiet(zero, one, two);
    assertThat(calls)
        .allMatch(call -> call.isDone() && call.failure() == null && call.admitted().isEmpty());
  }

  @Test
  void aRevocationFailsCallsWithoutNumberingThemUntilAResume() {
    int[] data = {1};
    CollectiveOp running = zero.sum(data);
    CollectiveOp queued = zero.sum(data);
    ranks.forEach(rank -> rank.decide(decision(1, 3, 0, Verdict.REVOKED)));
    for (CollectiveOp op : List.of(running, queued, zero.sum(data))) {
      assertThat(op.failure()).isInstanceOf(RevokedException.class);
      assertThat(op.sequence()).isEqualTo(-1);
    }

    List<ResumeOp> resumes = ranks.stream().map(rank -> rank.submit(new ResumeOp())).toList();
    runUntilQuiet(zero, one, two);
    assertThat(resumes).allMatch(resume -> resume.isDone() && resume.sequence() == 0);
    zero.sum(data);
    one.sum(new int[] {1});
    two.sum(new int[] {1});
    runUntilQuiet(zero, one, two);
    assertThat(data).containsExactly(3);
  }

  @Test
  void resumingAGroupThatIsNotRevokedAsksForADecision() {
    ranks.forEach(rank -> rank.submit(new ResumeOp()));
    runUntilQuiet(zero, one, two);
    assertThat(zero.run.state()).isEqualTo(CollectiveState.AWAITING_DECISION);
  }

  @Test
  void aLocalSyncWaitsForEarlierCallsAndTakesNoNumber() {
    zero.sum(new int[1]);
    CollectiveOp sync = zero.submit(new LocalSyncOp());
    assertThat(sync.isDone()).isFalse();
    one.sum(new int[1]);
    two.sum(new int[1]);
    runUntilQuiet(zero, one, two);
    assertThat(sync.isDone()).isTrue();
    assertThat(zero.sequencer.sequence()).isEqualTo(1);
  }

  @Test
  void abandoningRestoresTheInputAndKeepsThePosition() {
    int[] data = filled(LARGE, 1);
    CollectiveOp op = zero.sum(data);
    one.sum(filled(LARGE, 1));
    two.sum(filled(LARGE, 1));
    nowNs = LEASE_NS;
    runUntilQuiet(zero, one, two);

    zero.sequencer.abandon(LeaveProtocol::closedFailure);
    assertThat(op.failure()).hasMessageContaining("closed");
    assertThat(data).containsOnly(1);
    assertThat(zero.sequencer.position()).isZero();
  }
}
