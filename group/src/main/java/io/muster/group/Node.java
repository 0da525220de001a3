package io.muster.group;

import static java.util.Objects.requireNonNull;

import io.muster.core.EvictedException;
import io.muster.core.MusterException;
import io.muster.core.RendezvousException;
import io.muster.core.internal.Operation;
import io.muster.core.internal.Ranks;
import io.muster.core.memory.Device;
import io.muster.elastic.Decision;
import io.muster.elastic.JoinClient;
import io.muster.elastic.LossPolicy;
import io.muster.elastic.Membership;
import io.muster.elastic.MessageType;
import io.muster.group.diagnostics.NodeObserver;
import io.muster.group.diagnostics.RankStatus;
import io.muster.group.diagnostics.StallMonitor;
import io.muster.group.membership.EntryMode;
import io.muster.group.membership.JoinProtocol;
import io.muster.group.membership.LeaveProtocol;
import io.muster.transport.Network;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import io.muster.transport.wire.WireException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import java.util.function.IntConsumer;
import java.util.function.LongSupplier;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * One rank, from before it is a member until after it has left. It owns the root group, the
 * subgroups and what they share, and is the one thing that a thread has to run.
 *
 * <p>It has two loops. {@link #doWork} is the data path: it moves frames, and is called as often as
 * possible. {@link #tick} is the control path: it takes control messages and checks deadlines.
 * Neither blocks. One thread at a time may call them, or anything else that does not say otherwise.
 */
public final class Node {
  /** How often {@link #tick} must be called while the node is not idle. */
  public static final long TICK_NS = TimeUnit.MILLISECONDS.toNanos(25);

  /** How long a founder tries to reach the others. It allows for a silent one to be dropped. */
  private static final int MAX_FAILURE_TIMEOUTS_TO_CONNECT = 3;

  private enum State {
    JOINING,
    MEMBER,
    EVICTED,
    CLOSED
  }

  private final NodeContext context;
  private final Group.Host groupHost = new GroupHost();
  private final JoinProtocol joinProtocol;
  private final UnjoinedGroup unjoined;
  private final SubgroupRegistry subgroups;
  private final ElasticSubgroups elasticSubgroups;
  private final StallMonitor stallMonitor;
  private final Operation<Boolean> closing = new Operation<>() {};
  private volatile State state = State.JOINING;

  /** Null until this rank has become a member. */
  private volatile @Nullable RootGroup root;

  private long enteredNs;

  /** Why this rank must give up its membership, once it must. The next tick then stops it. */
  private @Nullable String evictionReason;

  private IntConsumer entryListener = _ -> {};
  private Runnable evictionListener = () -> {};

  /** Creates a rank that is outside any group. */
  public Node(Network network, LongSupplier clock, NodeObserver observer, NodeSettings settings) {
    context = NodeContext.create(network, clock, observer, settings);
    boolean isFounder = settings.entry() == EntryMode.FOUNDER;
    JoinClient client =
        new JoinClient(
            network,
            context.detector(),
            settings.failureTimeoutNs(),
            settings.rank(),
            isFounder ? settings.size() : 0);
    joinProtocol =
        new JoinProtocol(
            network,
            client,
            settings.rank(),
            settings.entry(),
            settings.timeoutNs(),
            observer::onWarning);
    unjoined = new UnjoinedGroup(settings);
    subgroups = new SubgroupRegistry(context, groupHost);
    elasticSubgroups = new ElasticSubgroups(settings);
    stallMonitor =
        new StallMonitor(
            this::busyGroups,
            network,
            context.flightRecorder(),
            observer,
            settings.timeoutNs(),
            context.nowNs());
    network.watch(context.detector());
  }

  /** Returns the root group, as the program can use it now. Any thread may call it. */
  public GroupOperations group() {
    RootGroup joined = root;
    return joined != null ? joined : unjoined;
  }

  /** Returns the root group while this rank is running it, and else null. */
  private @Nullable RootGroup runningRoot() {
    return state == State.MEMBER ? root : null;
  }

  /** Returns the groups that may have operations under way, the root group first. */
  private List<Group> busyGroups() {
    return withRoot(subgroups.scheduler().busy());
  }

  private List<Group> withRoot(List<Subgroup> some) {
    List<Group> groups = new ArrayList<>(some);
    groups.addFirst(requireNonNull(root));
    return groups;
  }

  // Joining.

  /** Sets who is told this rank's number when it becomes a member. */
  public void onEntry(IntConsumer listener) {
    entryListener = listener;
  }

  /** Sets what is run when this rank has been evicted. */
  public void onEviction(Runnable listener) {
    evictionListener = listener;
  }

  /**
   * Returns an operation that ends when a founder can reach its group, or a joiner has found one.
   */
  public Operation<Boolean> connecting() {
    return joinProtocol.connecting();
  }

  /** Notes that the rendezvous has founded a group with this rank in it. */
  public void onFounded(List<PeerAddress> founders) {
    if (state == State.JOINING) {
      enter(Membership.founding(founders), null);
    }
  }

  /** Takes the members of a running group, as the rendezvous knows them. */
  public void onDirectory(List<PeerAddress> members) {
    joinProtocol.onDirectory(members);
  }

  /** Notes that the rendezvous has refused this process. That means nothing to a member. */
  public void onRefused(RendezvousException reason) {
    if (state == State.JOINING) {
      joinProtocol.onRefused(reason);
    }
  }

  /**
   * Gives up the membership, because the rendezvous has founded another group in the place of this
   * one.
   */
  public void onSuperseded() {
    if (state == State.MEMBER) {
      evictionReason =
          "all the founders were started again, and founded a new group before this rank reached"
              + " the rendezvous";
    }
  }

  /** Asks to be admitted. The operation gives the ranks that were admitted together. */
  public Operation<List<Integer>> join() {
    if (state != State.JOINING) {
      requireRoot().requireMember();
    }
    return joinProtocol.join(context.nowNs());
  }

  private void enter(Membership membership, @Nullable Decision welcome) {
    RootGroup entered = new RootGroup(context, groupHost, subgroups, membership, welcome);
    root = entered;
    state = State.MEMBER;
    enteredNs = context.nowNs();
    entryListener.accept(entered.rank());
    entered.onViewChange(unjoined.viewListener());
    entered.onAdmission(() -> elasticSubgroups.onAdmission(entered));
    elasticSubgroups.onAdmission(entered);
    if (welcome != null) {
      unjoined.viewListener().accept(entered.view());
    }
    if (context.observer().wantsDebug()) {
      context
          .observer()
          .onDebug(
              "Rank %d has %s a group of %s."
                  .formatted(
                      entered.rank(),
                      welcome == null ? "founded" : "been admitted to",
                      Ranks.name(membership.ranks())));
    }
    if (!joinProtocol.onEntered(welcome == null ? List.of() : welcome.admitted())) {
      // The program believes that it is outside, so the others must not wait for it.
      evictionReason = "it was admitted only after its join() had given up";
      stop(State.EVICTED, _ -> evicted());
    }
  }

  /** Adds slots to the root group, and starts to wait for their newcomers. */
  public void extendTo(int size) {
    requireRoot().extendTo(size);
  }

  /** Asks for a member to be dropped from the root group. The operation ends when it has been. */
  public Operation<Boolean> evict(int rank, String reason) {
    return requireRoot().evict(rank, reason);
  }

  /** Makes a subgroup that takes ranks back. A joiner may make it before it is admitted. */
  public Operation<GroupOperations> elasticSubgroup(
      List<Integer> ranks, @Nullable LossPolicy policy) {
    if (state != State.JOINING) {
      RootGroup joined = requireRoot();
      return joined.afterEarlierCalls(() -> elasticSubgroups.add(ranks, policy, joined));
    }
    Operation<GroupOperations> made = new Operation<>() {};
    made.succeed(elasticSubgroups.add(ranks, policy, null));
    return made;
  }

  private RootGroup requireRoot() {
    RootGroup joined = root;
    if (joined == null) {
      throw unjoined.refusal();
    }
    return joined;
  }

  // The data path.

  /** Runs one duty cycle of every group. Returns zero if nothing moved. */
  public int doWork() {
    Group running = runningRoot();
    return running == null
        ? 0
        : running.doWork() + subgroups.scheduler().doWork() + context.links().flush();
  }

  /** Returns whether the links have changed since a duty cycle in which nothing moved. */
  public boolean needsDutyCycle() {
    return state == State.MEMBER && context.links().needDutyCycle();
  }

  /** Copies frames out of the links, so that no peer waits for room on a rank that sleeps. */
  public int drain() {
    return state == State.MEMBER ? context.links().drain() + context.links().flush() : 0;
  }

  // The control path.

  /** Takes control messages, and checks deadlines. Returns zero if nothing happened. */
  public int tick() {
    long nowNs = context.nowNs();
    int work = 0;
    for (Network.Received received; (received = context.network().poll()) != null; work++) {
      try {
        Decoder message = received.message();
        onMessage(received.peer(), message.getEnum(MessageType.class), message, nowNs);
      } catch (WireException e) {
        context.observer().onWarning("Ignored a control message with " + e.getMessage() + ".");
      }
    }
    RootGroup running = runningRoot();
    if (running != null) {
      running.checkHealth();
      work += context.links().tick(nowNs) + subgroups.tick(nowNs) + elasticSubgroups.tick();
      if (stallMonitor.scan(nowNs)) {
        expireTransfers(running, nowNs);
      }
      work += running.tick(nowNs) + (tickState(running, nowNs) ? 1 : 0);
    } else if (state == State.JOINING) {
      joinProtocol.tick(nowNs);
    }
    return work;
  }

  private void onMessage(long peer, MessageType type, Decoder message, long nowNs) {
    RootGroup running = runningRoot();
    if (state == State.JOINING) {
      Decision welcome = joinProtocol.onMessage(peer, type, message);
      if (welcome != null) {
        enter(welcome.membership(), welcome);
      }
    } else if (running != null && evictionReason == null) {
      boolean fromMember = running.membership().rankOf(peer) >= 0;
      if (type == MessageType.STATUS_REQUEST) {
        context.network().send(peer, status().encode(Encoder.of(MessageType.STATUS_REPLY)));
      } else if (fromMember && type == MessageType.SUBGROUP) {
        subgroups.onMessage(peer, message, nowNs);
      } else if (fromMember && type == MessageType.ACTIVITY_REQUEST) {
        stallMonitor.onRequest(peer, nowNs);
      } else if (fromMember && type == MessageType.ACTIVITY_REPLY) {
        stallMonitor.onReply(peer, message, nowNs);
      } else {
        running.onMessage(peer, type, message, nowNs);
      }
    }
  }

  /** Returns what this member is doing, for {@code muster status}. */
  RankStatus status() {
    RootGroup joined = requireRoot();
    busyGroups().forEach(Group::countCurrentWait);
    long nowNs = context.nowNs();
    return new RankStatus(
        joined.rank(),
        joined.membership(),
        joined.isRevoked(),
        context.links().transports(),
        stallMonitor.longestWaits(nowNs),
        context.flightRecorder().describeOperations(nowNs),
        context.flightRecorder().describeEvents(nowNs),
        joined.counters(),
        context.waitHistory().toStatus(joined.membership(), nowNs));
  }

  private void expireTransfers(Group running, long nowNs) {
    // As at a collective's deadline. Otherwise a rank that only sends would never learn to rejoin.
    if (!running.seesMajority()) {
      evictionReason = Group.NO_MAJORITY;
      return;
    }
    for (Group group : busyGroups()) {
      group.expireTransfers(nowNs, transfer -> stallMonitor.timeoutOf(group, transfer, nowNs));
    }
  }

  /** Stops the node or ends its connect, if either is due. Returns whether it did. */
  private boolean tickState(Group running, long nowNs) {
    if (running.hasStopped()) {
      stop(State.CLOSED, LeaveProtocol::closedFailure);
    } else if (evictionReason != null) {
      stop(running.isMember() ? State.EVICTED : State.CLOSED, _ -> evicted());
    } else {
      boolean outOfTime =
          context.isFailureTimeouts(MAX_FAILURE_TIMEOUTS_TO_CONNECT, nowNs - enteredNs);
      return joinProtocol.tryFinishConnecting(context.links(), outOfTime);
    }
    return true;
  }

  // Leaving.

  /** Starts to leave every group in good order. The operation ends when no peer needs this rank. */
  public Operation<Boolean> close() {
    if (state == State.MEMBER) {
      group().leave();
    } else {
      stop(State.CLOSED, LeaveProtocol::closedFailure);
    }
    return closing;
  }

  /**
   * Fails everything at once, after a fault that this rank cannot survive. Its peers see a crash.
   */
  public void abort(Throwable cause) {
    String why = cause instanceof MusterException ? cause.getMessage() : cause.toString();
    stop(
        State.CLOSED,
        operation ->
            cause instanceof RendezvousException refusal
                ? refusal
                : new MusterException(
                    "The " + operation + " failed, and the group is closed: " + why, cause),
        () ->
            new IllegalStateException(
                "The group is closed, because this rank could not go on: " + why, cause));
  }

  private void stop(State last, Function<Object, RuntimeException> failure) {
    stop(last, failure, last == State.EVICTED ? this::evicted : Group::closedRefusal);
  }

  /**
   * Stops the node.
   *
   * @param failure makes what an operation throws that is under way
   * @param refusal makes what later operations throw
   */
  private void stop(
      State last, Function<Object, RuntimeException> failure, Supplier<RuntimeException> refusal) {
    state = last;
    context.detector().stop();
    unjoined.leave();
    if (root != null) {
      List<Group> groups = withRoot(subgroups.all());
      // A thread that sees any operation fail must also find isMember() false, in every group.
      groups.forEach(group -> group.refuseWith(refusal));
      // The subgroups stop before the root group, on whose links they run.
      groups.reversed().forEach(group -> group.stop(failure));
      elasticSubgroups.tick(); // Their last barriers have failed, and callers may wait for that.
    }
    context.buffers().close();
    if (last == State.CLOSED) {
      context.devices().forEach(Device::freeSpareMemory);
    }
    joinProtocol.fail(failure);
    if (last == State.EVICTED) {
      evictionListener.run();
    }
    if (last == State.CLOSED && !closing.isDone()) {
      closing.succeed(true);
    }
  }

  private RuntimeException evicted() {
    return new EvictedException(
        "Rank "
            + group().rank()
            + " is no longer a member: "
            + evictionReason
            + ". Call join() to be admitted again, and make any subgroups anew that are not elastic.");
  }

  // Queries.

  /** Returns whether this rank was dropped while alive. Any thread may call it. */
  public boolean isEvicted() {
    return state == State.EVICTED;
  }

  /**
   * Returns the slots whose last holders were lost without closing the group. Any thread may call
   * it.
   */
  public List<Integer> lostRanks() {
    RootGroup joined = root;
    return joined == null ? List.of() : joined.lostRanks();
  }

  /** Returns whether nothing is left to do until the next call or event from the network. */
  public boolean isIdle() {
    Group running = runningRoot();
    return running == null
        ? state != State.JOINING
        : running.isIdle()
            && context.links().isIdle()
            && subgroups.isIdle()
            && elasticSubgroups.isIdle();
  }

  /** Returns whether an agreement is under way, whose messages come through the control thread. */
  public boolean isDeciding() {
    Group running = runningRoot();
    return running != null
        && (running.isDeciding() || subgroups.scheduler().anyRunnable(Group::isDeciding));
  }

  /** Returns whether an operation may be waiting for a device, which cannot wake a thread. */
  public boolean usesDevice() {
    Group running = runningRoot();
    return running != null
        && (running.usesDevice() || subgroups.scheduler().anyRunnable(Group::usesDevice));
  }

  /** Returns whether the other members leave this rank a processor to itself. */
  public boolean hasOwnCore() {
    RootGroup joined = root;
    return joined == null || joined.hasOwnCore();
  }

  /** Answers what the groups ask of their node. */
  private final class GroupHost implements Group.Host {
    @Override
    public Group root() {
      return requireRoot();
    }

    @Override
    public Group claimSubgroup(Group parent, List<Integer> ranks, boolean isElastic) {
      return subgroups.claim(parent, ranks, isElastic);
    }

    @Override
    public void onSubgroupsOrphaned() {
      subgroups.onSubgroupsOrphaned();
    }

    @Override
    public void evict(String reason) {
      evictionReason = reason;
    }

    @Override
    public boolean isEvicting() {
      return evictionReason != null;
    }

    @Override
    public String activity() {
      return stallMonitor.activity(context.nowNs());
    }
  }
}
