package io.muster.group.node;

import static java.util.Objects.requireNonNull;

import io.muster.collectives.Peers;
import io.muster.core.MusterException;
import io.muster.core.Outcome;
import io.muster.core.RendezvousException;
import io.muster.core.View;
import io.muster.core.internal.Operation;
import io.muster.core.internal.Ranks;
import io.muster.elastic.Arbiter;
import io.muster.p2p.Messenger;
import io.muster.p2p.Transfer;
import io.muster.transport.Contact;
import io.muster.transport.MemoryLink;
import io.muster.transport.Network;
import io.muster.transport.Port;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.WireException;
import java.lang.System.Logger;
import java.lang.System.Logger.Level;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;

/** One rank: its collectives, its messages, and what it knows of its peers. */
public final class Node implements AutoCloseable {
  /** How often {@link #tick} must be called while the node is not idle. */
  public static final long TICK_NS = TimeUnit.MILLISECONDS.toNanos(25);

  private static final Logger LOG = System.getLogger("io.muster");
  private static final int TOP_GROUP = 0;

  private enum State {
    OPEN,
    /** Closing: waits for its sends to be taken. */
    FLUSHING,
    /** Closing: waits for its peers to have read all that it sent. */
    LINGERING,
    CLOSED
  }

  private final Network network;
  private final List<Contact> members;
  private final int self;
  private final long lingerNs;
  private final View view;
  private final Port[] ports;
  private final Map<Long, Integer> rankOf = new HashMap<>();
  private final Arbiter arbiter;
  private final Sequencer sequencer;
  private final Messenger messenger;

  /** Peers that have gone but whose frames are still being read, each with its fate. */
  private final Map<Integer, String> going = new HashMap<>();

  private final Set<Integer> gone = new HashSet<>();
  private final Operation<Boolean> linking = new Operation<>() {};
  private final Operation<Boolean> leaving = new Operation<>() {};

  private State state = State.OPEN;
  private long stateSinceNs;
  private long lastExpiryNs;

  /** Creates the rank {@code self} of a group whose control connections are made. */
  public Node(
      Network network,
      List<Contact> members,
      int self,
      long timeoutNs,
      long failureTimeoutNs,
      long nowNs) {
    this.network = network;
    this.members = members;
    this.self = self;
    lingerNs = failureTimeoutNs;
    lastExpiryNs = nowNs;
    view = new View(0, members.size(), Ranks.where(members.size(), _ -> true));
    ports = new Port[members.size()];
    for (int rank = 0; rank < ports.length; rank++) {
      ports[rank] = rank == self ? Port.on(new MemoryLink()) : network.port(members.get(rank));
      rankOf.put(members.get(rank).incarnation(), rank);
    }
    arbiter = new Arbiter(network, members, self, Math.min(timeoutNs, failureTimeoutNs));
    Peers peers = new Peers(List.of(ports), self, TOP_GROUP, (int) view.epoch());
    sequencer = new Sequencer(peers, arbiter, new Outcome(view.epoch(), view.active()), timeoutNs);
    messenger = new Messenger(List.of(ports), self, TOP_GROUP, timeoutNs);
  }

  public View view() {
    return view;
  }

  /** Starts a collective or a transfer. */
  public void submit(Operation<?> operation) {
    if (state != State.OPEN) {
      throw new IllegalStateException("The group is closed. Connect a new one.");
    }
    if (operation instanceof Collective collective) {
      sequencer.submit(collective);
    } else {
      messenger.post((Transfer) operation);
    }
  }

  /** Runs one duty cycle of the data path. Returns zero if nothing moved. */
  public int doWork() {
    int work = sequencer.doWork() + messenger.doWork(sequencer.isIdle());
    flush();
    return work;
  }

  /**
   * Empties the links, at the cost of copies, so that no peer waits for room on a rank that sleeps.
   */
  public int drain() {
    int work = 0;
    for (Port port : ports) {
      for (int i = 0; i < 64 && port.poll(true); i++) {
        work++;
      }
    }
    flush();
    return work;
  }

  private void flush() {
    for (Port port : ports) {
      port.flush();
    }
  }

  /** Minds control messages and deadlines. Returns zero if nothing happened. */
  public int tick(long nowNs) {
    int work = 0;
    for (Network.Event event; (event = network.poll()) != null; work++) {
      onEvent(event, nowNs);
    }
    for (int rank = 0; rank < ports.length; rank++) {
      String fault = ports[rank].fault();
      if (fault != null) {
        onGoing(rank, "cannot be reached: " + fault);
      }
    }
    work += going.isEmpty() ? 0 : retireGoing();
    if (nowNs - lastExpiryNs >= TICK_NS) {
      lastExpiryNs = nowNs;
      messenger.expire(nowNs);
    }
    if (!linking.isDone()) {
      checkLinks();
    }
    return work + (state == State.OPEN ? sequencer.tick(nowNs) : tickClosing(nowNs));
  }

  private void onEvent(Network.Event event, long nowNs) {
    Integer rank = rankOf.get(event.peer());
    if (rank == null) {
      return;
    }
    if (event instanceof Network.Received(long _, Decoder message)) {
      try {
        arbiter.onMessage(rank, message, sequencer.sequence(), sequencer::lastFinished, nowNs);
      } catch (WireException e) {
        ports[rank].fail(e.getMessage());
      }
      if (arbiter.hasSaidFarewell(rank)) {
        onGoing(rank, "has closed its group");
      }
    } else {
      onGoing(rank, "has died");
    }
  }

  private void onGoing(int rank, String fate) {
    if (!gone.contains(rank)) {
      going.putIfAbsent(rank, fate);
    }
  }

  /** A peer counts as gone only once its last frame is read, so that what it sent is not lost. */
  private int retireGoing() {
    int work = 0;
    for (int rank : List.copyOf(going.keySet())) {
      while (ports[rank].poll(true)) {
        work++;
      }
      if (!ports[rank].hasFramesInFlight() && !network.isOpening(members.get(rank))) {
        String fate = requireNonNull(going.remove(rank));
        gone.add(rank);
        network.drop(members.get(rank));
        messenger.onGone(rank, fate);
        arbiter.onGone(rank, fate);
        work++;
      }
    }
    return work;
  }

  /** Opens the links to all peers now. The operation ends when they are open, or one cannot be. */
  public Operation<Boolean> openLinks() {
    for (int rank = 0; rank < ports.length; rank++) {
      if (rank != self) {
        network.openLink(members.get(rank));
      }
    }
    return linking;
  }

  private void checkLinks() {
    boolean all = true;
    for (int rank = 0; rank < ports.length; rank++) {
      if (ports[rank].fault() != null) {
        linking.fail(
            new RendezvousException(
                "Rank %d cannot open a link to rank %d: %s."
                    .formatted(self, rank, ports[rank].fault())));
        return;
      }
      all &= ports[rank].isOpen() || gone.contains(rank);
    }
    if (all) {
      linking.succeed(true);
    }
  }

  /** Starts to leave the group, unless it has. The operation ends when the node may be closed. */
  public Operation<Boolean> leave(long nowNs) {
    if (state == State.OPEN) {
      sequencer.failAll(Node::closedUnder);
      messenger.stopReceiving(Node::closedUnder);
      enter(State.FLUSHING, nowNs);
    }
    return leaving;
  }

  private static RuntimeException closedUnder(Object operation) {
    return new MusterException("The group was closed before the " + operation + " had ended.");
  }

  private int tickClosing(long nowNs) {
    boolean overdue = nowNs - stateSinceNs >= lingerNs;
    if (state == State.FLUSHING && (overdue || isFlushed())) {
      messenger.failAll(
          send -> {
            LOG.log(Level.WARNING, "Closing, though the " + send + " was never received.");
            return closedUnder(send);
          });
      Arrays.stream(ports).forEach(Port::finishSending);
      arbiter.sayFarewell(sequencer.lastFinished());
      enter(State.LINGERING, nowNs);
      return 1;
    }
    // A peer hangs up once it has read everything.
    if (state == State.LINGERING && (overdue || gone.size() == ports.length - 1)) {
      enter(State.CLOSED, nowNs);
      leaving.succeed(true);
      return 1;
    }
    return 0;
  }

  private void enter(State next, long nowNs) {
    state = next;
    stateSinceNs = nowNs;
  }

  private boolean isFlushed() {
    for (Port port : ports) {
      if (!port.isFlushed()) {
        return false;
      }
    }
    return messenger.isIdle();
  }

  /** Returns whether nothing is left to do until the next submission or control message. */
  public boolean isIdle() {
    return sequencer.isIdle() && going.isEmpty() && isFlushed();
  }

  /** Returns the ranks that an operation is waiting for, as far as this rank knows. */
  public List<Integer> awaitedBy(Operation<?> operation) {
    return operation instanceof Transfer transfer
        ? messenger.awaitedBy(transfer)
        : List.of(sequencer.awaited());
  }

  /** Fails everything at once, after a fault in Muster itself. */
  public void abort(Throwable cause) {
    state = State.CLOSED;
    Function<Object, RuntimeException> failure =
        operation ->
            new MusterException(
                "The " + operation + " failed, and the group is closed: " + cause, cause);
    sequencer.failAll(failure);
    messenger.failAll(failure::apply);
    members.stream().filter(member -> !member.equals(members.get(self))).forEach(network::drop);
    if (!linking.isDone()) {
      linking.fail(failure.apply("connection"));
    }
    if (!leaving.isDone()) {
      leaving.succeed(true);
    }
  }

  @Override
  public void close() {
    sequencer.close();
  }
}
