package io.muster.collectives;

import io.muster.collectives.AlgorithmSelector.MemoryKind;
import io.muster.collectives.AlgorithmSelector.Topology;
import io.muster.core.memory.BufferPool;
import io.muster.core.memory.Span;
import io.muster.core.workspace.Workspace;
import io.muster.transport.Frame;
import io.muster.transport.Lane;
import java.util.Collections;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Runs one collective after another among a fixed list of peers. For each it asks the {@link
 * AlgorithmSelector} for an algorithm, runs that, and then runs the {@link CommitBarrier}.
 *
 * <p>Invariant: when a rank is done, every rank holds its result. The exception is a {@link
 * SinglePhase} collective, of which the finished rank retains a result for the others instead.
 *
 * <p>A collective may begin only when this rank holds the result of the last one, be it by adopting
 * it. Any other ending takes a decision, which starts a new round with a new runner.
 */
public final class AlgorithmRunner implements AutoCloseable {
  /** The scratch space that a workspace needs: algorithms work on one frame's bytes at a time. */
  public static final int SCRATCH_BYTES = Frame.MAX_PAYLOAD_BYTES;

  private final AlgorithmSelector selector;
  private final Topology topology;
  private final List<Long> hostIds;
  private final ChunkChannel channel;
  private final Plan plan;
  private final BufferPool buffers;

  /** Where a single-phase collective builds what will be its retained result. */
  private final Span pendingResult = new Span();

  private final OneShotAllReduce oneShot;
  private final SmallAllGather smallAllGather;
  private final DirectReduction directReduction;
  private final ReduceScatterAllGather reduceScatterAllGather;
  private final DirectCopy directCopy;
  private final TreeBroadcast broadcast;
  private final ChainScan chainScan;
  private final CommitBarrier commitBarrier;

  private final DisseminationAllGather disseminationAllGather;

  /** Each is made when first chosen, so that recovering a small collective does not wait for it. */
  private final Map<AlgorithmId, HierarchicalReduction> hierarchical =
      new EnumMap<>(AlgorithmId.class);

  /** The exchange for the device on which a collective last ran. */
  private @Nullable DeviceExchange exchange;

  /** The algorithm of the current collective, or null once this rank holds its result. */
  private @Nullable Algorithm running;

  private boolean singlePhase;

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
      List<Lane> lanes,
      int self,
      int round,
      List<Integer> slots,
      List<Long> hostIds,
      BufferPool buffers) {
    this(new ChunkChannel(lanes, self, round), slots, hostIds, buffers, Tuning.OF_PROCESS);
  }

  AlgorithmRunner(
      ChunkChannel channel,
      List<Integer> slots,
      List<Long> hostIds,
      BufferPool buffers,
      Tuning tuning) {
    assert slots.size() == channel.size() && hostIds.size() == channel.size()
        : "each peer has one lane, slot and host";
    this.channel = channel;
    this.hostIds = hostIds;
    this.buffers = buffers;
    selector = new AlgorithmSelector(tuning);
    topology = new Topology(slots, Set.copyOf(hostIds).size());
    plan = new Plan(slots, channel.self());

    oneShot = new OneShotAllReduce(channel, plan, buffers, pendingResult);
    smallAllGather = new SmallAllGather(channel, plan, buffers, pendingResult);
    directReduction = new DirectReduction(channel, plan);
    reduceScatterAllGather = new ReduceScatterAllGather(channel, plan);
    directCopy = new DirectCopy(channel, plan);
    disseminationAllGather = new DisseminationAllGather(channel, plan);
    broadcast = new TreeBroadcast(channel, plan);
    chainScan = new ChainScan(channel, plan);
    commitBarrier = new CommitBarrier(channel, plan);
  }

  /** Sets the sequence number and fingerprint that the frames of the next collective carry. */
  public void advanceTo(long sequence, long fingerprint) {
    channel.advanceTo(sequence, fingerprint);
  }

  /** Starts a collective on the host. */
  public void begin(Signature signature, Workspace workspace) {
    // Only the hierarchical reduction and the chain scan need partial results.
    boolean isScan = signature.kind().isScan();
    boolean lacksPartials = (topology.hosts() > 1 || isScan) && workspace.partialWidth() == 0;
    AlgorithmId chosen =
        choose(signature, lacksPartials ? MemoryKind.HOST_WITHOUT_PARTIALS : MemoryKind.HOST);
    if (isScan) {
      workspace.limitOperands(plan.operands());
      channel.limitContributors(channel.self());
    }
    if (!singlePhase) {
      boolean sharesResults = chosen == AlgorithmId.STAGED_REDUCE_SCATTER_ALL_GATHER;
      boolean staged = sharesResults || chosen == AlgorithmId.STAGED_DIRECT_REDUCTION;
      channel.setChunks(plan, staged);
      channel.references.begin(workspace, plan, staged, sharesResults);
    }
    running =
        switch (chosen) {
          case BARRIER -> null;
          case ONE_SHOT -> oneShot.begin();
          case SMALL_ALL_GATHER -> smallAllGather.begin();
          case DIRECT_REDUCTION, STAGED_DIRECT_REDUCTION -> directReduction.begin();
          case REDUCE_SCATTER_ALL_GATHER, STAGED_REDUCE_SCATTER_ALL_GATHER ->
              reduceScatterAllGather.begin();
          case HIERARCHICAL, HIERARCHICAL_TREE ->
              hierarchical(chosen).begin(workspace.partialWidth());
          case DISSEMINATION_ALL_GATHER -> disseminationAllGather.begin(workspace);
          case DIRECT_COPY -> directCopy.begin(workspace);
          case WIDE_TREE -> broadcast.begin(TreeBroadcast.MAX_FAN_OUT, workspace);
          case BINARY_TREE -> broadcast.begin(2, workspace);
          case CHAIN -> broadcast.begin(1, workspace);
          case CHAIN_SCAN -> chainScan.begin(workspace.partialWidth());
          case DEVICE_ONE_STEP, DEVICE_TWO_STEPS -> throw new AssertionError(signature);
        };
  }

  /** Starts a collective on a device. */
  public void begin(DeviceCall call) {
    if (exchange == null || !exchange.worksIn(call.workspace())) {
      closeExchange();
      exchange = new DeviceExchange(channel, plan, call.workspace(), call.slots());
    }
    AlgorithmId chosen = choose(call.signature(), MemoryKind.DEVICE);
    running =
        chosen == AlgorithmId.BARRIER
            ? null
            : exchange.begin(call, chosen == AlgorithmId.DEVICE_TWO_STEPS);
  }

  /** Chooses the algorithm for a collective, and sets up all that surrounds it. */
  private AlgorithmId choose(Signature signature, MemoryKind memory) {
    assert running == null : "a collective begins before the last one is done";
    commitBarrier.begin();
    plan.begin(signature);
    channel.limitContributors(channel.size());
    // Without its root a call can only fail, but the ranks must still find that it is one call.
    AlgorithmId chosen =
        isRootless() ? AlgorithmId.BARRIER : selector.choose(signature, topology, memory);
    singlePhase = chosen == AlgorithmId.ONE_SHOT || chosen == AlgorithmId.SMALL_ALL_GATHER;
    return chosen;
  }

  private HierarchicalReduction hierarchical(AlgorithmId id) {
    HierarchicalReduction algorithm = hierarchical.get(id);
    if (algorithm == null) {
      HostTopology hosts =
          new HostTopology(hostIds, channel.self(), id == AlgorithmId.HIERARCHICAL);
      algorithm = new HierarchicalReduction(channel, plan, buffers, hosts);
      hierarchical.put(id, algorithm);
    }
    return algorithm;
  }

  /** Moves a few frames, and returns zero if it could not. */
  public int doWork(Workspace workspace) {
    int work = 0;
    if (running != null) {
      work = running.isDone() ? 0 : running.doWork(workspace);
      if (running.isDone() && channel.needsReleases()) {
        work += channel.exchangeReleases(workspace);
      }
      if (!running.isDone() || channel.needsReleases()) {
        return work;
      }
      running = null;
    }
    return isDone() ? work : work + commitBarrier.doWork(workspace);
  }

  /** Returns whether some peer is on this rank's host. */
  public boolean hasLocalPeers() {
    return Collections.frequency(hostIds, hostIds.get(channel.self())) > 1;
  }

  /**
   * Gives up a collective that other ranks may yet commit. They may be reading this rank's staging
   * buffers and its undo copy, so those are never used again.
   */
  public void abandon(Workspace workspace) {
    if (running == null && !isDone()) {
      channel.references.abandon(workspace);
    }
  }

  /** Returns whether the collective may return. */
  public boolean isDone() {
    return running == null && (singlePhase || commitBarrier.isDone());
  }

  /** Returns whether the collective skips the commit barrier. */
  public boolean isSinglePhase() {
    return singlePhase;
  }

  /** Returns whether the collective's root is not among the peers, so that it is only a barrier. */
  public boolean isRootless() {
    return plan.isRootless();
  }

  /** Returns whether a peer has sent a frame of a different call. */
  public boolean sawMismatch() {
    return channel.sawMismatch();
  }

  /** Returns the index of the peer that was last found not ready, or this rank's if none was. */
  public int awaitedPeer() {
    return channel.awaitedPeer();
  }

  /**
   * Hands over the retained result of a collective that is done. It is empty unless the collective
   * was single-phase.
   *
   * @param retainedResult is empty, or on a buffer of the pool. Its memory is swapped for the
   *     result's, to spare a copy.
   */
  public void retainResult(Span retainedResult) {
    if (singlePhase) {
      retainedResult.swap(pendingResult);
    } else {
      retainedResult.resize(0);
      channel.references.end();
    }
  }

  /** Completes the output of a collective that another rank has finished and retained. */
  public void adoptResult(Workspace workspace, Span retainedResult) {
    channel.references.end();
    if (running instanceof SinglePhase unfinished
        && retainedResult.length() == pendingResult.length()) {
      pendingResult.copyFrom(retainedResult.segment(), retainedResult.offset());
      running = null;
      unfinished.writeOutput(workspace);
    } else if (running != null) {
      throw new AssertionError("This rank neither holds nor is given a committed result.");
    }
  }

  /** Lets go of the tensors of a collective on a device that will not be finished. */
  public void haltOnDevice() {
    if (exchange != null) {
      exchange.halt();
    }
  }

  /** Frees its buffers and staging rings, and unmaps the peers' memory. */
  @Override
  public void close() {
    buffers.release(pendingResult);
    for (HierarchicalReduction algorithm : hierarchical.values()) {
      algorithm.close();
    }
    channel.close();
    closeExchange();
  }

  private void closeExchange() {
    if (exchange != null) {
      exchange.close();
    }
    exchange = null;
  }
}
