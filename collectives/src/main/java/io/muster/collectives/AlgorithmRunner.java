package io.muster.collectives;

import static java.util.Objects.requireNonNull;

import io.muster.core.memory.Span;
import io.muster.core.workspace.Workspace;
import io.muster.transport.Frame;
import io.muster.transport.Lane;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Picks an algorithm for each collective and runs it, followed by the {@link CommitBarrier}. When a
 * rank is done, therefore, every rank holds its result.
 *
 * <p>The exception is a collective of {@link SinglePhase}.
 */
public final class AlgorithmRunner implements AutoCloseable {
  /** The scratch space that a workspace needs: algorithms work on one frame's bytes at a time. */
  public static final int SCRATCH_BYTES = Frame.MAX_PAYLOAD_BYTES;

  /** The longest retained result. A single-phase collective gathers it in one frame. */
  public static final int MAX_RETAINED_RESULT_BYTES = Frame.MAX_PAYLOAD_BYTES;

  /**
   * Up to this much sent per rank, or half of it to one peer, one hop beats moving the least data.
   */
  private static final long MAX_DIRECT_BYTES = 64 * 1024;

  /** The root of a reduce among so few would not be spared much by a second hop. */
  private static final int MAX_DIRECT_REDUCE_RANKS = 3;

  private final Peers peers;
  private final Plan plan;
  private final Span pendingResult = Span.allocate(MAX_RETAINED_RESULT_BYTES);
  private final OneShotAllReduce oneShot;
  private final SmallAllGather smallAllGather;
  private final Reduction directReduction;
  private final Reduction reduceScatterAllGather;
  private final Algorithm directCopy;
  private final Algorithm broadcast;
  private final SharedStaging staging;
  private final CommitBarrier commitBarrier;
  private final List<Long> hostIds;

  /** Made when first wanted, which is never during the recovery of a small collective. */
  private @Nullable HierarchicalAllReduce hierarchical;

  /** That of the device on which a collective last ran. */
  private @Nullable DeviceExchange exchange;

  /** Null once this rank holds its result. */
  private @Nullable Algorithm running;

  private boolean linksPrepared;

  private boolean singlePhase;
  private boolean rootless;

  /**
   * Creates the algorithms for one membership.
   *
   * @param lanes the lane to each peer. That at {@code self} is never used.
   * @param self this rank's index among the peers
   * @param round the round of the agreement, which every frame carries
   * @param slots the slot that each peer fills, in ascending order
   * @param hostIds for each peer, a number that is equal for peers on one host
   */
  public AlgorithmRunner(
      List<Lane> lanes, int self, int round, List<Integer> slots, List<Long> hostIds) {
    this.hostIds = hostIds;
    peers = new Peers(lanes, self, round);
    plan = new Plan(slots, peers.self());
    staging = new SharedStaging(peers, plan, Set.copyOf(hostIds).size() == 1);
    ChunkChannel channel = new ChunkChannel(peers, staging);
    oneShot = new OneShotAllReduce(peers, plan, channel, pendingResult);
    smallAllGather = new SmallAllGather(peers, plan, pendingResult);
    directReduction = new DirectReduction(peers, plan, channel);
    reduceScatterAllGather = new ReduceScatterAllGather(peers, plan, channel);
    directCopy = new DirectCopy(peers, plan);
    broadcast = new TreeBroadcast(peers, plan);
    commitBarrier = new CommitBarrier(peers);
  }

  /** Sets the sequence number and fingerprint that the frames of the next collective carry. */
  public void advanceTo(long sequence, long fingerprint) {
    peers.begin(sequence, fingerprint);
  }

  /** Returns whether a peer has sent a frame of a different call. */
  public boolean sawMismatch() {
    return peers.sawMismatch();
  }

  /** Returns the index of the peer that was last found not ready, or this rank's if none was. */
  public int awaitedPeer() {
    return peers.awaited();
  }

  /** Starts a collective, and abandons the last one if that is unfinished. */
  public void begin(Signature signature, Workspace workspace) {
    run(plan(signature) ? choose(workspace) : null);
  }

  /** Starts a collective on a device. */
  public void begin(DeviceCall call) {
    if (exchange == null || !exchange.worksIn(call.workspace())) {
      closeExchange();
      exchange = new DeviceExchange(peers, plan, call.workspace(), call.slots());
    }
    run(plan(call.signature()) ? exchange.of(call) : null);
  }

  /** Returns whether the call has any bytes to move. */
  private boolean plan(Signature signature) {
    if (!linksPrepared) {
      linksPrepared = true;
      commitBarrier.prepareLinks();
    }
    plan.begin(signature);
    staging.onCollective();
    // Without its root a call can only fail, but the ranks must still find that it is one call.
    rootless = signature.root() != Signature.NO_ROOT && plan.root() < 0;
    return !rootless && plan.kind() != Signature.Kind.BARRIER;
  }

  private void run(@Nullable Algorithm chosen) {
    if (chosen != null) {
      chosen.begin();
    }
    running = chosen;
    singlePhase = chosen instanceof SinglePhase;
    commitBarrier.begin();
  }

  private Algorithm choose(Workspace workspace) {
    if (oneShot.suits()) {
      return oneShot;
    }
    if (smallAllGather.suits()) {
      return smallAllGather;
    }
    return switch (plan.kind()) {
      case BROADCAST -> broadcast;
      case REDUCE_SCATTER -> directReduction;
      case ALL_REDUCE -> chooseAllReduce(workspace);
      case REDUCE ->
          suitsOneHop() || peers.size() <= MAX_DIRECT_REDUCE_RANKS
              ? directReduction
              : reduceScatterAllGather;
      default -> directCopy;
    };
  }

  private Algorithm chooseAllReduce(Workspace workspace) {
    if (staging.suit()) {
      // Between two ranks one hop moves no more data.
      return staging.around(
          peers.size() == 2 || suitsOneHop() ? directReduction : reduceScatterAllGather);
    }
    if (suitsOneHop()) {
      return directReduction;
    }
    if (hierarchical == null) {
      hierarchical =
          new HierarchicalAllReduce(peers, plan, new HostTopology(hostIds, peers.self()));
    }
    return hierarchical.suits(workspace.partialWidth()) ? hierarchical : reduceScatterAllGather;
  }

  private boolean suitsOneHop() {
    return peers.size() <= CommitBarrier.RADIX
        && plan.byteSize() * Math.max(2, peers.size() - 1) <= MAX_DIRECT_BYTES;
  }

  /** Moves a few frames, and returns how many. */
  public int doWork(Workspace workspace) {
    int work = 0;
    if (running != null) {
      work = running.doWork(workspace);
      if (!running.isDone()) {
        return work;
      }
      running = null;
    }
    return isDone() ? work : work + commitBarrier.doWork();
  }

  /** Returns whether the collective's root is not among the peers, so that it is only a barrier. */
  public boolean isRootless() {
    return rootless;
  }

  /** Returns whether the collective skips the commit barrier. */
  public boolean isSinglePhase() {
    return singlePhase;
  }

  /** Returns whether the collective may return. */
  public boolean isDone() {
    return running == null && (singlePhase || commitBarrier.isDone());
  }

  /**
   * Gives the retained result of a collective that is done, which may be empty.
   *
   * @param retainedResult has room for a frame's payload. Its memory is traded, to spare a copy.
   */
  public void retainResult(Span retainedResult) {
    if (singlePhase) {
      retainedResult.swap(pendingResult);
    } else {
      retainedResult.resize(0);
    }
  }

  /** Completes the output of a collective that another rank has finished. */
  public void adoptResult(Workspace workspace, Span retainedResult) {
    if (running instanceof SinglePhase unfinished
        && retainedResult.length() == pendingResult.length()) {
      pendingResult.copyFrom(retainedResult.segment(), retainedResult.offset());
      unfinished.writeOutput(workspace);
    } else if (running != null) {
      throw new AssertionError(
          "A collective stands whose result this rank neither holds nor is given.");
    }
  }

  /** Lets go of the tensors of a collective on a device that will not be finished. */
  public void haltOnDevice() {
    requireNonNull(exchange).halt();
  }

  /** Frees its shared buffer and staging rings, and unmaps the peers' memory. */
  @Override
  public void close() {
    staging.close();
    closeExchange();
  }

  private void closeExchange() {
    if (exchange != null) {
      exchange.close();
    }
    exchange = null;
  }
}
