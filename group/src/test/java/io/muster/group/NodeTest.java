package io.muster.group;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.collectives.Signature;
import io.muster.core.DType;
import io.muster.core.OperationTimeoutException;
import io.muster.core.RankFailedException;
import io.muster.core.ReduceOp;
import io.muster.core.internal.Operation;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.elastic.LossPolicy;
import io.muster.group.collective.CollectiveOp;
import io.muster.group.membership.EntryMode;
import io.muster.group.runtime.InMemoryNetworks;
import io.muster.p2p.Transfer;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** Whole nodes in one thread, through scripted scenarios. */
class NodeTest {
  private static final long TIMEOUT_NS = 1_000_000_000;

  private final InMemoryNetworks networks = new InMemoryNetworks(3);
  private final List<Node> nodes = new ArrayList<>();
  private final List<Node> alive = new ArrayList<>();
  private final List<String> warnings = new ArrayList<>();
  private long nowNs;

  @BeforeEach
  void found() {
    for (int rank = 0; rank < 3; rank++) {
      NodeSettings settings =
          new NodeSettings(
              rank, 3, EntryMode.FOUNDER, TIMEOUT_NS, 10 * TIMEOUT_NS, LossPolicy.CONTINUE);
      nodes.add(new Node(networks.of(rank), () -> nowNs, warnings::add, settings));
      nodes.getLast().onFounded(networks.addresses());
    }
    alive.addAll(nodes);
    networks.exchangeHeartbeats(0);
    runUntilQuiet();
  }

  @AfterEach
  void stop() {
    nodes.forEach(node -> node.abort(new IllegalStateException("The test is over.")));
  }

  /** A tick may send a message without counting that as work, so one quiet pass is not enough. */
  private void runUntilQuiet() {
    for (int quiet = 0; quiet < 3; quiet++) {
      while (alive.stream().mapToInt(node -> node.doWork() + node.tick()).sum() > 0) {
        quiet = 0;
      }
    }
  }

  private void runFor(long durationNs) {
    for (long endNs = nowNs + durationNs; nowNs < endNs; nowNs += Node.TICK_NS) {
      runUntilQuiet();
    }
  }

  private void crash(int rank) {
    alive.remove(nodes.get(rank));
    networks.crash(rank, nowNs);
  }

  private GroupOperations group(int rank) {
    return nodes.get(rank).group();
  }

  private static CollectiveOp barrier(GroupOperations group) {
    CollectiveOp barrier = new CollectiveOp();
    group.submit(barrier);
    return barrier;
  }

  private static Transfer transfer(GroupOperations group, boolean isSend, int[] data, int peer) {
    Transfer transfer =
        new Transfer()
            .set(isSend, new HostMemory(MemorySegment.ofArray(data)), DType.INT32, peer, 0);
    group.submit(transfer);
    return transfer;
  }

  @Test
  void theFlightRecorderHasTheBallotTheDecisionAndTheTransitionsOfARecovery() {
    barrier(group(0));
    barrier(group(1));
    runUntilQuiet();
    assertThat(nodes.get(0).status().events()).isEmpty();

    crash(2);
    runUntilQuiet();
    assertThat(nodes.get(0).status().events())
        .map(event -> event.substring(event.indexOf(" ago, ") + 6))
        .containsExactly(
            "round 0, ballot 4096 of rank 0: STARTED",
            "round 0, ballot 4096 of rank 0: PROMISED",
            "round 0, ballot 4096 of rank 0: PROPOSED",
            "round 0, ballot 4096 of rank 0: ACCEPTED",
            "round 0 was decided: RERUN for collective #0, then ranks 0, 1",
            "collective #0 went from RUNNING to WAITING_TO_START: a decision undoes it",
            "collective #0 went from WAITING_TO_START to RUNNING: an attempt starts",
            "collective #0 went from RUNNING to DONE: it has its result and its leases");
    assertThat(group(1).counters().reruns()).isEqualTo(1);
  }

  @Test
  void aLateClaimOfASubgroupMeetsTheVerdictOfThoseWhoHaveLeft() {
    List<Integer> all = List.of(0, 1, 2);
    GroupOperations early = group(0).subgroup(all, LossPolicy.THROW).result();
    CollectiveOp first = barrier(early);
    runUntilQuiet();
    crash(1);
    runFor(TIMEOUT_NS / 4);
    assertThat(first.failure()).isInstanceOf(RankFailedException.class);
    early.leave();
    runFor(TIMEOUT_NS / 4);

    GroupOperations late = group(2).subgroup(all, LossPolicy.THROW).result();
    assertThat(barrier(late).failure())
        .hasSameClassAs(first.failure())
        .hasMessage(first.failure().getMessage());
  }

  @Test
  void aRankThatClosesStaysUntilItsPeersArePastItsLastCollective() {
    barrier(group(0));
    barrier(group(1));
    CollectiveOp last = barrier(group(2));
    for (int i = 0; i < 10 && !last.isDone(); i++) {
      // Rank 0 sends in its first duty cycle only, and reads nothing that the others send later.
      (i == 0 ? nodes : nodes.subList(1, 3)).forEach(Node::doWork);
    }
    assertThat(last.isDone()).isTrue();

    Operation<Boolean> closing = nodes.get(2).close();
    for (int i = 0; i < 10; i++) {
      nodes.forEach(Node::tick);
      nodes.subList(1, 3).forEach(Node::doWork);
    }
    assertThat(closing.isDone()).isFalse();
    runUntilQuiet();
    assertThat(closing.isDone()).isTrue();
    assertThatThrownBy(() -> barrier(group(2))).hasMessageContaining("The group is closed");
  }

  @Test
  void aMessageThatWasSentBeforeACrashIsStillReceived() {
    transfer(group(2), true, new int[] {42}, 0);
    nodes.get(2).doWork();
    crash(2);
    runUntilQuiet();

    int[] received = new int[1];
    transfer(group(0), false, received, 2);
    Transfer second = transfer(group(0), false, new int[1], 2);
    runUntilQuiet();
    assertThat(received).containsExactly(42);
    assertThat(second.failure())
        .isInstanceOf(RankFailedException.class)
        .hasMessageContaining("has died");
  }

  @Test
  void aReceiveIsWarnedOfOnceAndThenTimesOutWithItsPeersActivity() {
    Transfer receive = transfer(group(0), false, new int[1], 1);
    runFor(TIMEOUT_NS - Node.TICK_NS);
    assertThat(receive.isDone()).isFalse();
    assertThat(warnings).singleElement().asString().contains("Rank 1 is in no operation");

    runFor(3 * Node.TICK_NS);
    assertThat(receive.failure())
        .isInstanceOf(OperationTimeoutException.class)
        .hasMessageContaining("Rank 1 is in no operation");
    assertThat(group(0).isMember()).isTrue();
  }

  @Test
  void aCollectivePastItsDeadlineGetsOneVerdictOnAllRanks() {
    CollectiveOp waiting = barrier(group(0));
    runFor(TIMEOUT_NS + 2 * Node.TICK_NS);
    assertThat(waiting.failure()).isInstanceOf(OperationTimeoutException.class);
    assertThat(barrier(group(1)).failure()).hasMessage(waiting.failure().getMessage());
  }

  @Test
  void whoeverSeesAnOperationFailAsTheNodeStopsFindsThatItIsNoMember() {
    GroupOperations subgroup = group(0).subgroup(List.of(0, 1), null).result();
    List<Boolean> seen = new ArrayList<>();
    barrier(subgroup)
        .whenDone(() -> seen.addAll(List.of(subgroup.isMember(), group(0).isMember())));
    nodes.get(0).abort(new IllegalStateException("It stops."));
    assertThat(seen).containsExactly(false, false);
  }

  @Test
  void aSmallCollectiveDoesNotFinishOnFramesThatCameAfterItsLeaseHadExpired() {
    List<CollectiveOp> calls = new ArrayList<>();
    for (Node node : nodes) {
      Memory data = new HostMemory(MemorySegment.ofArray(new int[1]));
      Signature sum =
          Signature.whole(
              Signature.Kind.ALL_REDUCE, DType.INT32, 1, ReduceOp.SUM, Signature.NO_ROOT);
      calls.add(new CollectiveOp().set(sum, data, data));
      node.group().submit(calls.getLast());
      node.doWork();
    }
    nowNs += 11 * TIMEOUT_NS; // Rank 0 has sent, and is paused before it reads.
    nodes.get(0).doWork();
    assertThat(calls.getFirst().isDone()).isFalse();
    networks.exchangeHeartbeats(nowNs);
    nodes.get(0).doWork();
    assertThat(calls.getFirst().isDone()).isTrue();
  }

  /** The node is never ticked, so no periodic sweep can make up for a lost wake-up. */
  @Test
  void subgroupsThatHaveWaitedLongAreWokenByFramesAndByRoomInALink() {
    List<GroupOperations> senders = new ArrayList<>();
    List<GroupOperations> receivers = new ArrayList<>();
    for (int i = 0; i < 20; i++) {
      senders.add(group(0).subgroup(List.of(0, 1), null).result());
      receivers.add(group(1).subgroup(List.of(0, 1), null).result());
    }
    runUntilQuiet();
    List<Transfer> transfers = new ArrayList<>();
    senders.forEach(sender -> transfers.add(transfer(sender, true, new int[8000], 1)));
    receivers.forEach(receiver -> transfers.add(transfer(receiver, false, new int[8000], 0)));
    for (int cycle = 0; cycle < 2000; cycle++) {
      nodes.get(cycle / 50 % 2).doWork();
    }
    assertThat(transfers).allMatch(transfer -> transfer.isDone() && transfer.failure() == null);
  }
}
