package io.muster.group.node;

import static java.util.Objects.requireNonNull;

import io.muster.core.EvictedException;
import io.muster.core.MusterException;
import io.muster.core.RendezvousException;
import io.muster.core.View;
import io.muster.core.internal.Operation;
import io.muster.core.internal.Ranks;
import io.muster.elastic.Decision;
import io.muster.elastic.FailureDetector;
import io.muster.elastic.Roster;
import io.muster.elastic.Topic;
import io.muster.p2p.Transfer;
import io.muster.transport.Contact;
import io.muster.transport.Network;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.WireException;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.IntConsumer;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/** One rank, from before it is a member until after it has left. */
public final class Node implements AutoCloseable {
  /** How often {@link #tick} must be called while the node is not idle. */
  public static final long TICK_NS = TimeUnit.MILLISECONDS.toNanos(25);

  /** Connecting and lingering may have to outlast a peer's silence and the agreement on it. */
  private static final int PATIENCE_IN_FAILURE_TIMEOUTS = 3;

  private enum State {
    OUTSIDE,
    MEMBER,
    /** Closing: waits for its sends to be taken. */
    FLUSHING,
    /** Closing: waits until its peers no longer need it. */
    LINGERING,
    EVICTED,
    CLOSED
  }

  private final Network network;
  private final LongSupplier clock;
  private final Consumer<String> warnings;
  private final NodeSettings settings;
  private final FailureDetector detector;
  private final Entrance entrance;
  private final View outsideView;

  private final Operation<Boolean> leaving = new Operation<>() {};

  private volatile State state = State.OUTSIDE;
  private volatile @Nullable Member member;
  private long stateSinceNs;
  private boolean extendedLast;

  private IntConsumer onEntry = _ -> {};

  /** Creates a rank that is outside any group. */
  public Node(
      Network network, LongSupplier clock, Consumer<String> warnings, NodeSettings settings) {
    this.warnings = warnings;
    this.network = network;
    this.clock = clock;
    this.settings = settings;
    detector = new FailureDetector(network, settings.failureTimeoutNs(), clock.getAsLong());
    entrance = new Entrance(network, detector, settings);
    outsideView =
        new View(
            0,
            Math.max(settings.size(), Math.max(0, settings.rank()) + 1),
            List.of(Math.max(0, settings.rank())));
    network.watch(detector);
  }

  /** Sets who is told this rank's number when it becomes a member. */
  public void onEntry(IntConsumer listener) {
    onEntry = listener;
  }

  /**
   * Returns an operation that ends when a founder can reach its group, or a joiner has found one.
   */
  public Operation<Boolean> connecting() {
    return entrance.connecting;
  }

  /** The rendezvous has founded a group with this rank in it. */
  public void onFounded(List<Contact> founders) {
    if (state == State.OUTSIDE) {
      enter(Roster.founding(founders), null);
    }
  }

  /** The rendezvous knows of these members of a running group. */
  public void onDirectory(List<Contact> members) {
    entrance.onDirectory(members);
  }

  /** The rendezvous has given up on this process. It means nothing to one that is in. */
  public void onRefused(RendezvousException reason) {
    if (state == State.OUTSIDE) {
      entrance.onRefused(reason);
    }
  }

  /** Asks to be admitted. The operation gives the ranks that were admitted together. */
  public Operation<List<Integer>> join() {
    if (state != State.OUTSIDE) {
      requireMember();
    }
    return entrance.join(clock.getAsLong());
  }

  private void enter(Roster roster, @Nullable Decision welcome) {
    Member entered = new Member(network, detector, clock, warnings, settings, roster, welcome);
    member = entered;
    moveTo(State.MEMBER);
    onEntry.accept(entered.rank);
    if (!entrance.onEntered(welcome == null ? List.of() : welcome.admitted())) {
      // The program believes that it is outside, so the others must not wait for it.
      entered.evict("it was admitted only after its join() had given up");
      stop(State.EVICTED, _ -> evicted());
    }
  }

  private void moveTo(State next) {
    state = next;
    stateSinceNs = clock.getAsLong();
  }

  private Member requireMember() {
    return switch (state) {
      case MEMBER -> requireNonNull(member);
      case EVICTED -> throw evicted();
      case OUTSIDE ->
          throw settings.entry() == NodeSettings.Entry.REJOINER
              ? new EvictedException(
                  "Rank "
                      + settings.rank()
                      + " was dropped, and has not been admitted again. Call join().")
              : new IllegalStateException(
                  "This process is a joiner, and not a member yet. Call group.join() first, as in: if (!group.isMember()) group.join();");
      case FLUSHING, LINGERING, CLOSED ->
          throw new IllegalStateException("The group is closed. Connect a new one.");
    };
  }

  /** Returns what the operations of a rank that was dropped throw. */
  private EvictedException evicted() {
    Member former = requireNonNull(member);
    return new EvictedException(
        "Rank "
            + former.rank
            + " is no longer a member: "
            + former.eviction()
            + ". Call join() to be admitted again.");
  }

  /** Starts a collective or a transfer. */
  public void submit(Operation<?> operation) {
    if (!(operation instanceof Collective collective)) {
      requireMember().messenger.post((Transfer) operation);
    } else if (state == State.OUTSIDE
        && settings.entry() == NodeSettings.Entry.LOCAL_JOINER
        && !collective.admits()) {
      LocalOnly.run(collective, outsideView);
    } else {
      requireMember().sequencer.submit(collective);
      extendedLast = false;
    }
  }

  /** Adds slots, and starts to wait for their newcomers. */
  public void extendTo(int size) {
    Member own = requireMember();
    int now = view().size();
    if (size < now || size > Ranks.MAX_SIZE) {
      throw new IllegalArgumentException(
          "Cannot extend a group of size %d to %d. Give %d to %d."
              .formatted(now, size, now, Ranks.MAX_SIZE));
    }
    if (size > now) {
      if (extendedLast) {
        throw new IllegalStateException(
            "extendTo was called twice with no collective between. Call it once with the final size, or put a barrier() between.");
      }
      own.extendTo(size);
      extendedLast = true;
    }
  }

  /** Runs one duty cycle of the data path. Returns zero if nothing moved. */
  public int doWork() {
    Member own = active();
    return own == null ? 0 : own.doWork();
  }

  /**
   * Empties the links, at the cost of copies, so that no peer waits for room on a rank that sleeps.
   */
  public int drain() {
    Member own = active();
    if (own == null) {
      return 0;
    }
    int work = own.links.drain();
    own.links.flush();
    return work;
  }

  private @Nullable Member active() {
    return state == State.EVICTED || state == State.CLOSED ? null : member;
  }

  /** Minds control messages and deadlines. Returns zero if nothing happened. */
  public int tick() {
    long nowNs = clock.getAsLong();
    int work = 0;
    for (Network.Received received; (received = network.poll()) != null; work++) {
      try {
        onMessage(
            received.peer(), received.message().getEnum(Topic.class), received.message(), nowNs);
      } catch (WireException e) {
        warnings.accept("Ignored a control message with " + e.getMessage() + ".");
      }
    }
    Member own = active();
    if (own != null) {
      work += own.tick(nowNs) + tickMember(own, nowNs);
    } else if (state == State.OUTSIDE) {
      entrance.tick(nowNs);
    }
    return work;
  }

  private void onMessage(long peer, Topic topic, Decoder message, long nowNs) {
    Member own = active();
    if (own != null && own.eviction() == null) {
      own.onMessage(peer, topic, message, nowNs);
    } else if (state == State.OUTSIDE) {
      Decision welcome = entrance.onMessage(peer, topic, message);
      if (welcome != null) {
        enter(welcome.roster(), welcome);
      }
    }
  }

  private int tickMember(Member own, long nowNs) {
    own.departures.release(state == State.MEMBER ? own.sequencer.sequence() : Long.MAX_VALUE);
    long stateNs = nowNs - stateSinceNs;
    boolean outOfTime = stateNs / PATIENCE_IN_FAILURE_TIMEOUTS >= settings.failureTimeoutNs();
    if (own.eviction() != null) {
      stop(state == State.MEMBER ? State.EVICTED : State.CLOSED, _ -> evicted());
    } else if (state == State.MEMBER) {

      return !entrance.connecting.isDone() && entrance.checkReady(own, outOfTime) ? 1 : 0;
    } else if (state == State.FLUSHING
        && (stateNs >= settings.failureTimeoutNs()
            || (own.messenger.isIdle() && own.links.isIdle()))) {
      own.messenger.failAll(
          send -> {
            warnings.accept("Closing, though the " + send + " was never received.");
            return closedUnder(send);
          });
      own.links.finishSending();
      moveTo(State.LINGERING);
    } else if (state == State.LINGERING
        && (own.departures.linger(
                own.roster(), detector.health(), own.sequencer.lastFinished(), nowNs)
            || outOfTime)) {
      stop(State.CLOSED, Node::closedUnder);
    } else {
      return 0;
    }
    return 1;
  }

  /** Starts to leave the group, unless it has. The operation ends when the node may be closed. */
  public Operation<Boolean> leave() {
    Member own = member;
    if (state == State.MEMBER && own != null) {
      own.sequencer.abandon(Node::closedUnder);
      own.messenger.stopReceiving(Node::closedUnder);
      moveTo(State.FLUSHING);
    } else if (state == State.OUTSIDE || state == State.EVICTED) {
      stop(State.CLOSED, Node::closedUnder);
    }
    return leaving;
  }

  private static RuntimeException closedUnder(Object operation) {
    return new MusterException("The group was closed before the " + operation + " had ended.");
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
    Member own = active();
    moveTo(last);
    detector.stop();
    if (own != null) {
      own.abandon(failure);
    }
    entrance.fail(failure);
    if (last == State.CLOSED && !leaving.isDone()) {
      leaving.succeed(true);
    }
  }

  /** Returns whether nothing is left to do until the next submission or news from the network. */
  public boolean isIdle() {
    Member own = active();
    return own == null ? state != State.OUTSIDE : state == State.MEMBER && own.isIdle();
  }

  /** Returns the ranks that an operation is waiting for, as far as this rank knows. */
  public List<Integer> awaitedBy(Operation<?> operation) {
    Member own = requireNonNull(member);
    return operation instanceof Transfer transfer
        ? own.messenger.awaitedBy(transfer)
        : own.sequencer.awaited();
  }

  /** Returns whether an agreement is under way, so that news will come by the control thread. */
  public boolean isDeciding() {
    Member own = active();
    return own != null && own.isDeciding();
  }

  /** Returns how many members share this rank's processors. */
  public int ranksOnThisMachine() {
    Member own = member;
    return own == null ? 1 : own.ranksOnThisMachine();
  }

  // The rest may be called from any thread.

  public int rank() {
    Member own = member;
    return own == null ? settings.rank() : own.rank;
  }

  public View view() {
    Member own = member;
    return own == null ? outsideView : own.sequencer.view();
  }

  public boolean isMember() {
    return state == State.MEMBER;
  }

  public boolean isEvicted() {
    return state == State.EVICTED;
  }

  public boolean isPresent(int rank) {
    Member own = member;
    return own == null ? rank == settings.rank() : own.isPresent(rank);
  }

  public int syncedRanks() {
    Member own = member;
    return own == null ? 1 : own.syncedRanks();
  }

  @Override
  public void close() {
    Member own = member;
    if (own != null) {
      own.close();
    }
  }
}
