package io.muster.group.node;

import static java.util.Objects.requireNonNull;

import io.muster.core.EvictedException;
import io.muster.core.MusterException;
import io.muster.core.RendezvousException;
import io.muster.core.View;
import io.muster.core.internal.Operation;
import io.muster.elastic.Decision;
import io.muster.elastic.Membership;
import io.muster.elastic.MessageType;
import io.muster.transport.Network;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.WireException;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import java.util.function.IntConsumer;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/** One rank, from before it is a member until after it has left. It is the root group's seat. */
public final class Node implements GroupOperations {
  /** How often {@link #tick} must be called while the node is not idle. */
  public static final long TICK_NS = TimeUnit.MILLISECONDS.toNanos(25);

  /** Connecting may have to outlast a peer's silence and the agreement on it. */
  private static final int PATIENCE_IN_FAILURE_TIMEOUTS = 3;

  private enum State {
    OUTSIDE,
    INSIDE,
    EVICTED,
    CLOSED
  }

  private final NodeContext context;
  private final NodeSettings settings;
  private final JoinProtocol joinProtocol;
  private final View outsideView;
  private final GroupCounters outsideCounters;
  private final Operation<Boolean> leaving = new Operation<>() {};

  private volatile State state = State.OUTSIDE;
  private volatile @Nullable RootGroup member;
  private long enteredNs;
  private IntConsumer onEntry = _ -> {};

  /** Creates a rank that is outside any group. */
  public Node(Network network, LongSupplier clock, NodeObserver observer, NodeSettings settings) {
    this.settings = settings;
    context = NodeContext.on(network, clock, observer, settings);
    joinProtocol = new JoinProtocol(network, context.detector(), settings);
    int rank = Math.max(0, settings.rank());
    outsideView = new View(0, Math.max(settings.size(), rank + 1), List.of(rank));
    outsideCounters = new GroupCounters(context, "", rank);
    network.watch(context.detector());
  }

  /** Sets who is told this rank's number when it becomes a member. */
  public void onEntry(IntConsumer listener) {
    onEntry = listener;
  }

  /**
   * Returns an operation that ends when a founder can reach its group, or a joiner has found one.
   */
  public Operation<Boolean> connecting() {
    return joinProtocol.connecting;
  }

  /** The rendezvous has founded a group with this rank in it. */
  public void onFounded(List<PeerAddress> founders) {
    if (state == State.OUTSIDE) {
      enter(Membership.founding(founders), null);
    }
  }

  /** The rendezvous knows of these members of a running group. */
  public void onDirectory(List<PeerAddress> members) {
    joinProtocol.onDirectory(members);
  }

  /** The rendezvous has given up on this process. It means nothing to one that is in. */
  public void onRefused(RendezvousException reason) {
    if (state == State.OUTSIDE) {
      joinProtocol.onRefused(reason);
    }
  }

  /** Asks to be admitted. The operation gives the ranks that were admitted together. */
  public Operation<List<Integer>> join() {
    if (state != State.OUTSIDE) {
      requireMember().requireOpen();
    }
    return joinProtocol.join(context.clock().getAsLong());
  }

  private void enter(Membership membership, @Nullable Decision welcome) {
    RootGroup entered = new RootGroup(context, membership, welcome);
    member = entered;
    state = State.INSIDE;
    enteredNs = context.clock().getAsLong();
    onEntry.accept(entered.rank);
    if (!joinProtocol.onEntered(welcome == null ? List.of() : welcome.admitted())) {
      // The program believes that it is outside, so the others must not wait for it.
      entered.evict("it was admitted only after its join() had given up");
      stop(State.EVICTED, _ -> evicted());
    }
  }

  private RootGroup requireMember() {
    return switch (state) {
      case INSIDE -> requireNonNull(member);
      case EVICTED -> throw evicted();
      case OUTSIDE ->
          throw settings.entry() == NodeSettings.Entry.REJOINER
              ? new EvictedException(
                  "Rank "
                      + settings.rank()
                      + " was dropped, and has not been admitted again. Call join().")
              : new IllegalStateException(
                  "This process is a joiner, and not a member yet. Call group.join() first, as in: if (!group.isMember()) group.join();");
      case CLOSED -> throw new IllegalStateException("The group is closed. Connect a new one.");
    };
  }

  /** Returns what the operations of a rank that was dropped throw. */
  private EvictedException evicted() {
    RootGroup former = requireNonNull(member);
    return new EvictedException(
        "Rank "
            + former.rank
            + " is no longer a member: "
            + former.eviction()
            + ". Call join() to be admitted again, and make any subgroups anew.");
  }

  @Override
  public void submit(Operation<?> operation) {
    if (state == State.OUTSIDE && settings.entry() == NodeSettings.Entry.LOCAL_JOINER) {
      if (ByteExchange.unwrap(operation) instanceof CollectiveOp collective
          && !collective.admits()) {
        LocalCollectives.run(collective, outsideView);
        return;
      }
    }
    requireMember().submit(operation);
  }

  @Override
  public Operation<Boolean> revoke(String reason) {
    return requireMember().revoke(reason);
  }

  @Override
  public Operation<GroupOperations> subgroup(
      List<Integer> ranks, @Nullable Boolean throwsOnFailure) {
    return requireMember().subgroup(ranks, throwsOnFailure);
  }

  /** Adds slots, and starts to wait for their newcomers. */
  public void extendTo(int size) {
    requireMember().extendTo(size);
  }

  /** Runs one duty cycle of the data path. Returns zero if nothing moved. */
  public int doWork() {
    RootGroup own = active();
    return own == null ? 0 : own.doAllWork();
  }

  /** Returns whether the links have changed since a duty cycle in which nothing moved. */
  public boolean needsDutyCycle() {
    return context.links().needDutyCycle();
  }

  /**
   * Empties the links, at the cost of copies, so that no peer waits for room on a rank that sleeps.
   */
  public int drain() {
    return active() == null ? 0 : context.links().drain() + context.links().flush();
  }

  private @Nullable RootGroup active() {
    return state == State.INSIDE ? member : null;
  }

  /** Minds control messages and deadlines. Returns zero if nothing happened. */
  public int tick() {
    long nowNs = context.clock().getAsLong();
    int work = 0;
    for (Network.Received received; (received = context.network().poll()) != null; work++) {
      try {
        onMessage(
            received.peer(),
            received.message().getEnum(MessageType.class),
            received.message(),
            nowNs);
      } catch (WireException e) {
        context.observer().onWarning("Ignored a control message with " + e.getMessage() + ".");
      }
    }
    RootGroup own = active();
    if (own != null) {
      work += own.tickAll(nowNs) + tickMember(own, nowNs);
    } else if (state == State.OUTSIDE) {
      joinProtocol.tick(nowNs);
    }
    return work;
  }

  private void onMessage(long peer, MessageType type, Decoder message, long nowNs) {
    RootGroup own = active();
    if (own != null && own.eviction() == null) {
      own.onMessage(peer, type, message, nowNs);
    } else if (state == State.OUTSIDE) {
      Decision welcome = joinProtocol.onMessage(peer, type, message);
      if (welcome != null) {
        enter(welcome.membership(), welcome);
      }
    }
  }

  private int tickMember(RootGroup own, long nowNs) {
    if (own.leaveProtocol.isOut()) {
      stop(State.CLOSED, LeaveProtocol::closedUnder);
    } else if (own.eviction() != null) {
      stop(own.isMember() ? State.EVICTED : State.CLOSED, _ -> evicted());
    } else {
      boolean outOfTime =
          (nowNs - enteredNs) / PATIENCE_IN_FAILURE_TIMEOUTS >= settings.failureTimeoutNs();
      return !joinProtocol.connecting.isDone() && joinProtocol.checkReady(own, outOfTime) ? 1 : 0;
    }
    return 1;
  }

  @Override
  public Operation<Boolean> leave() {
    RootGroup own = active();
    if (own != null) {
      own.leave();
    } else {
      stop(State.CLOSED, LeaveProtocol::closedUnder);
    }
    return leaving;
  }

  /** Fails everything at once, after a fault in Muster itself. */
  public void abort(Throwable cause) {
    stop(
        State.CLOSED,
        operation ->
            new MusterException(
                "The " + operation + " failed, and the group is closed: " + cause, cause));
  }

  private void stop(State last, Function<Object, RuntimeException> failure) {
    RootGroup own = active();
    state = last;
    context.detector().stop();
    if (own != null && !own.leaveProtocol.isOut()) {
      own.stop(failure, last == State.EVICTED ? this::evicted : null);
    }
    joinProtocol.fail(failure);
    if (last == State.CLOSED && !leaving.isDone()) {
      leaving.succeed(true);
    }
  }

  /** Returns whether nothing is left to do until the next submission or news from the network. */
  public boolean isIdle() {
    RootGroup own = active();
    return own == null ? state != State.OUTSIDE : own.isIdle();
  }

  @Override
  public List<Integer> awaitedBy(Operation<?> operation) {
    return requireNonNull(member).awaitedBy(operation);
  }

  @Override
  public GroupCounters counters() {
    RootGroup own = member;
    return own == null ? outsideCounters : own.counters;
  }

  /** Returns whether an agreement is under way, so that news will come by the control thread. */
  public boolean isDeciding() {
    RootGroup own = active();
    return own != null && own.isDeciding();
  }

  /** Returns whether an operation may be waiting for a device, which wakes nobody. */
  public boolean usesDevice() {
    RootGroup own = active();
    return own != null && (own.usesDevice() || own.subgroups.anyUsesDevice());
  }

  /** Returns how many members share this rank's processors. */
  public int ranksOnThisMachine() {
    RootGroup own = member;
    return own == null ? 1 : own.ranksOnThisMachine();
  }

  @Override
  public int rank() {
    RootGroup own = member;
    return own == null ? settings.rank() : own.rank;
  }

  @Override
  public View view() {
    RootGroup own = member;
    return own == null ? outsideView : own.view();
  }

  @Override
  public boolean isMember() {
    RootGroup own = active();
    return own != null && own.isMember();
  }

  /** From any thread. */
  public boolean isEvicted() {
    return state == State.EVICTED;
  }

  @Override
  public boolean isPresent(int rank) {
    RootGroup own = member;
    return own == null ? rank == settings.rank() : own.isPresent(rank);
  }

  @Override
  public int syncedRanks() {
    RootGroup own = member;
    return own == null ? 1 : own.syncedRanks();
  }
}
