package io.muster.collectives;

import static java.util.Objects.requireNonNull;

import io.muster.core.memory.Span;
import io.muster.core.memory.Workspace;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Picks an algorithm for each collective and runs it, followed by the {@link HoldRound}. When a
 * rank is done, therefore, every rank holds its result.
 *
 * <p>The exception is a <em>one-round</em> collective, which is too small to be worth a second
 * round. A rank that is done then knows only that all made the same call, and has a
 * <em>keepsake</em> from which any other can complete its output.
 */
public final class Collectives implements AutoCloseable {
  /** The largest all-reduce whose result is its keepsake. */
  private static final int MAX_ONE_ROUND_BYTES = 8 * 1024;

  /** Up to this much sent per rank, one hop beats moving the least data. */
  private static final long MAX_DIRECT_BYTES = 64 * 1024;

  /** The root of a reduce among so few would not be spared much by a second hop. */
  private static final int MAX_DIRECT_REDUCE_RANKS = 3;

  private final Peers peers;
  private final Plan plan;
  private final Pooling pooling;
  private final Algorithm directReduction;
  private final Algorithm scatteredReduction;
  private final Algorithm directCopy;
  private final Algorithm broadcast;
  private final HoldRound hold;
  private final List<Long> hostIds;

  /** Made when first wanted, which is never during the recovery of a small collective. */
  private @Nullable HierarchicalReduction hierarchical;

  /** That of the device on which a collective last ran. */
  private @Nullable DeviceExchange exchange;

  /** Null once this rank holds its result. */
  private @Nullable Algorithm running;

  private boolean begun;
  private boolean pooled;
  private boolean oneRound;
  private boolean rootless;

  /** Creates the algorithms for one list of peers, who fill these slots on these hosts. */
  public Collectives(Peers peers, List<Integer> slots, List<Long> hostIds) {
    this.hostIds = hostIds;
    this.peers = peers;
    plan = new Plan(slots, peers.self());
    pooling = new Pooling(peers, plan);
    directReduction = new DirectReduction(peers, plan);
    scatteredReduction = new ScatteredReduction(peers, plan);
    directCopy = new DirectCopy(peers, plan);
    broadcast = new TreeBroadcast(peers, plan);
    hold = new HoldRound(peers);
  }

  /** Starts a collective, and abandons the last one if that is unfinished. */
  public void begin(Signature signature, Workspace workspace) {
    run(plan(signature) ? choose(workspace) : null);
    oneRound = pooled || isOneRoundAllReduce();
  }

  /** Starts a collective on a device. */
  public void begin(DeviceCall call) {
    if (exchange == null || !exchange.worksIn(call.workspace())) {
      close();
      exchange = new DeviceExchange(peers, plan, call.workspace(), call.slots());
    }
    run(plan(call.signature()) ? exchange.of(call) : null);
    oneRound = false;
  }

  /** Returns whether the call has any bytes to move. */
  private boolean plan(Signature signature) {
    if (!begun) {
      begun = true;
      hold.prepareLinks();
    }
    plan.begin(signature);
    // Without its root a call can only fail, but the ranks must still find that it is one call.
    rootless = signature.root() != Signature.NO_ROOT && plan.root() < 0;
    return !rootless && plan.kind() != Signature.Kind.BARRIER;
  }

  private void run(@Nullable Algorithm chosen) {
    if (chosen != null) {
      chosen.begin();
    }
    running = chosen;
    pooled = chosen == pooling;
    hold.begin();
  }

  private Algorithm choose(Workspace workspace) {
    if (isOneRoundAllReduce()) {
      return directReduction;
    }
    if (pooling.suits()) {
      return pooling;
    }
    return switch (plan.kind()) {
      case BROADCAST -> broadcast;
      case REDUCE_SCATTER -> directReduction;
      case ALL_REDUCE -> suitsOneHop() ? directReduction : chooseLargeAllReduce(workspace);
      case REDUCE ->
          suitsOneHop() || peers.size() <= MAX_DIRECT_REDUCE_RANKS
              ? directReduction
              : scatteredReduction;
      default -> directCopy;
    };
  }

  private Algorithm chooseLargeAllReduce(Workspace workspace) {
    if (hierarchical == null) {
      hierarchical = new HierarchicalReduction(peers, plan, new Hosts(hostIds, peers.self()));
    }
    return hierarchical.suits(workspace.partialWidth()) ? hierarchical : scatteredReduction;
  }

  private boolean isOneRoundAllReduce() {
    return plan.kind() == Signature.Kind.ALL_REDUCE
        && plan.byteSize() <= MAX_ONE_ROUND_BYTES
        && peers.size() <= HoldRound.RADIX;
  }

  private boolean suitsOneHop() {
    return peers.size() <= HoldRound.RADIX
        && plan.byteSize() * (peers.size() - 1) <= MAX_DIRECT_BYTES;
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
    return isDone() ? work : work + hold.doWork();
  }

  /** Returns whether the collective's root is not among the peers, so that it is only a barrier. */
  public boolean isRootless() {
    return rootless;
  }

  /** Returns whether the collective skips the hold round. */
  public boolean isOneRound() {
    return oneRound;
  }

  /** Returns whether the collective may return. */
  public boolean isDone() {
    return running == null && (oneRound || hold.isDone());
  }

  /** Copies the keepsake of a collective that is done. It fits a frame, and may be empty. */
  public void keep(Workspace workspace, Span keepsake) {
    keepsake.resize(keepsakeBytes());
    if (pooled) {
      keepsake.copyFrom(pooling.pool().segment(), 0);
    } else if (oneRound) {
      workspace.readOutput(0, keepsake);
    }
  }

  private int keepsakeBytes() {
    return pooled ? pooling.pool().length() : oneRound ? (int) plan.byteSize() : 0;
  }

  /** Completes the output of a collective that another rank has finished. */
  public void adopt(Workspace workspace, Span keepsake) {
    if (running == null) {
      return;
    }
    if (!oneRound || keepsake.length() != keepsakeBytes()) {
      throw new AssertionError(
          "A collective stands whose result this rank neither holds nor is given.");
    }
    if (pooled) {
      keepsake.copyTo(pooling.pool().segment(), 0);
      pooling.writeOutput(workspace);
    } else {
      workspace.writeOutput(0, keepsake);
    }
  }

  /** Lets go of the tensors of a collective on a device that will not be finished. */
  public void haltOnDevice() {
    requireNonNull(exchange).halt();
  }

  /** Frees its trays, and unmaps the peers' memory. */
  @Override
  public void close() {
    if (exchange != null) {
      exchange.close();
    }
    exchange = null;
  }
}
