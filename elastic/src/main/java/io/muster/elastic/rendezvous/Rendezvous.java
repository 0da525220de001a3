package io.muster.elastic.rendezvous;

import static io.muster.transport.wire.Decoder.MAX_TEXT_BYTES;
import static java.util.Objects.requireNonNull;

import io.muster.core.MusterException;
import io.muster.core.RendezvousException;
import io.muster.core.internal.Durations;
import io.muster.core.internal.Log;
import io.muster.core.internal.Threads;
import io.muster.elastic.rendezvous.Registration.Role;
import io.muster.transport.Addresses;
import io.muster.transport.BindOptions;
import io.muster.transport.ListenAddress;
import io.muster.transport.PeerAddress;
import io.muster.transport.control.Connection;
import io.muster.transport.control.EventLoop;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.WireException;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.URI;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.LockSupport;
import org.jspecify.annotations.Nullable;

/**
 * One rank's side of the rendezvous, on a thread of its own. It keeps trying until its deadline, so
 * ranks may start in any order. A member stays registered for joiners to find: if the server goes,
 * it starts another if it can, and registers again.
 */
public final class Rendezvous implements AutoCloseable {
  /** Is told what the server says, on the rendezvous's thread. */
  public interface Listener {
    /** Returns this rank's address. The first call says where it is to listen. */
    PeerAddress listen(ListenAddress listenAddress);

    /** All founders have come. They are in rank order. */
    void onFounded(List<PeerAddress> founders);

    /** A group that this process may enter is running, with these members. */
    void onDirectory(List<PeerAddress> members);

    /** A joiner has found the rendezvous, but no group yet. The hint starts with a space. */
    default void onNoGroup(String hint) {}

    /**
     * Returns the slots whose last holders this member has lost without their closing the group.
     */
    default List<Integer> lostRanks() {
      return List.of();
    }

    /**
     * Another group has been founded in the place of this member's, which the rendezvous did not
     * know of.
     */
    default void onSuperseded() {}

    /** This process cannot get in. Nothing follows. */
    void onFailure(RendezvousException failure);
  }

  /** What this process registers as. It changes when the process becomes a member. */
  private record Identity(Role role, int rank, int size) {}

  private static final long RETRY_NS = TimeUnit.MILLISECONDS.toNanos(25);
  private static final long MEMBER_RETRY_NS = TimeUnit.MILLISECONDS.toNanos(200);

  /**
   * How long one wait for the server lasts. Its silence is counted in such polls rather than by the
   * clock, so that a pause of this process is not held against it.
   */
  private static final long POLL_NS = TimeUnit.SECONDS.toNanos(1);

  /**
   * After this many polls without a handshake, the port belongs to another program. A server
   * answers at once, even while its process is busy.
   */
  private static final int POLLS_FOR_HANDSHAKE = 10;

  /**
   * How often a process repeats its registration, to get an answer. A server that is paused or cut
   * off closes no connection.
   */
  private static final int POLLS_PER_REGISTRATION = 3;

  /** How long a rank waits before it logs the locator's diagnosis. */
  private static final long WARN_AFTER_NS = TimeUnit.SECONDS.toNanos(5);

  /** How long a founder waits before it logs who is missing. */
  private static final long NAME_MISSING_AFTER_NS = TimeUnit.SECONDS.toNanos(30);

  private static final int MAX_WARNINGS = 3;

  private final EventLoop loop;
  private final URI uri;
  private final ServerLocator locator;
  private final Listener listener;
  private final Thread thread;
  private final MissingRanks missingRanks = new MissingRanks();

  private final AtomicReference<Identity> identity;

  private volatile @Nullable ServerConnection connection;
  private volatile boolean closed;
  private long connections;
  private long timeoutNs;
  private long deadlineNs;

  /** Whether this joiner has been told of a running group. From then on it has no deadline here. */
  private boolean foundGroup;

  /** The diagnoses that have been logged. */
  private final Set<String> warnings = new HashSet<>();

  /**
   * A connection to a server that has fallen silent. It stays open until another is made: when a
   * partition heals, the server could otherwise find no member connected, and conclude that the
   * group has ended.
   */
  private @Nullable ServerConnection silent;

  /** Prepares to meet at a URI that has passed {@link RendezvousSchemes#check}. */
  public Rendezvous(
      EventLoop loop,
      URI uri,
      int rank,
      int size,
      Role role,
      BindOptions binding,
      Listener listener) {
    this.loop = loop;
    thread = Threads.daemon("rendezvous", () -> loop.faults().supervise(this::run));
    this.uri = uri;
    this.listener = listener;
    identity = new AtomicReference<>(new Identity(role, rank, size));
    locator = RendezvousSchemes.open(loop, uri, rank == 0, binding);
  }

  /** Returns what to throw when a rank, or its server, cannot listen. */
  public static RendezvousException cannotListen(InetAddress address, IOException cause) {
    return new RendezvousException(
        "Cannot listen on %s (%s). Check that MUSTER_BIND_ADDRESS is an address of this host."
            .formatted(address.getHostAddress(), cause.getMessage()),
        cause);
  }

  /** Starts to look for the group. */
  public void start(long timeoutNs) {
    this.timeoutNs = timeoutNs;
    deadlineNs = System.nanoTime() + timeoutNs;
    thread.start();
  }

  /** Registers this process as a member, from now on. From any thread. */
  public void becomeMember(int rank, int size) {
    identity.set(new Identity(Role.MEMBER, rank, size));
    wake();
  }

  /** Says that this member's process has been asked to stop. From any thread. */
  public void becomeLeaving() {
    changeRole(Role.MEMBER, Role.LEAVING);
    wake();
  }

  private void changeRole(Role from, Role to) {
    identity.updateAndGet(own -> own.role == from ? new Identity(to, own.rank, own.size) : own);
  }

  private Identity own() {
    return requireNonNull(identity.get());
  }

  private void wake() {
    ServerConnection current = connection;
    if (current != null) {
      current.wake();
    }
  }

  private boolean isMember() {
    return own().role.isMember();
  }

  private boolean isJoiner() {
    return own().role.isJoiner();
  }

  private long leftNs() {
    return isMember() || foundGroup ? Durations.FOREVER_NS : deadlineNs - System.nanoTime();
  }

  private void run() {
    while (!closed) {
      try {
        loop.faults().awaitHeap();
        tryEachAddress();
        if (leftNs() <= 0) {
          throw timedOut();
        }
        warnIfDiagnosed();
      } catch (Throwable e) { // A store may throw anything, and the caller waits for this thread.
        loop.faults().awaitHeap();
        if (!isMember()) {
          listener.onFailure(explain(e));
          return;
        }
        Log.debug("Could not register with the rendezvous.", e);
      }
      LockSupport.parkNanos(isMember() ? MEMBER_RETRY_NS : RETRY_NS);
    }
    replaceSilent(null);
  }

  private RendezvousException explain(Throwable cause) {
    boolean isForUsers = cause instanceof MusterException || cause instanceof WireException;
    String why = isForUsers ? cause.getMessage() : cause.toString();
    return cause instanceof RendezvousException failure
        ? failure
        : new RendezvousException("Cannot use the rendezvous " + uri + ": " + why + ".", cause);
  }

  private RendezvousException timedOut() {
    String who = isJoiner() ? "A joiner" : "Rank " + own().rank + " of " + own().size;
    String why =
        isJoiner()
            ? "No group is running there, and a joiner never founds one."
            : missingRanks.describe(own().rank, own().size, locator.adviceWhenAbsent());
    return new RendezvousException(
        "%s timed out after %s at the rendezvous %s. %s%s"
            .formatted(who, Durations.format(timeoutNs), uri, why, locator.diagnosis()));
  }

  /** Logs the diagnosis early, so that the user need not wait for the timeout to read it. */
  private void warnIfDiagnosed() {
    if (isMember()
        || foundGroup
        || (timeoutNs - leftNs() < WARN_AFTER_NS && !locator.isUnresolved())) {
      return;
    }
    String diagnosis =
        missingRanks.isGroupRunning() ? RegistryMessages.GROUP_RUNNING : locator.diagnosis();
    if (warnings.isEmpty()
        && diagnosis.isEmpty()
        && !isJoiner()
        && timeoutNs - leftNs() >= NAME_MISSING_AFTER_NS) {
      diagnosis = " " + missingRanks.describe(own().rank, own().size, locator.adviceWhenAbsent());
    }
    if (!diagnosis.isEmpty() && warnings.size() < MAX_WARNINGS && warnings.add(diagnosis)) {
      Log.warn("Still waiting at the rendezvous " + uri + "." + diagnosis);
    }
  }

  private void tryEachAddress() {
    ServerLocator.Location location = locator.locate(own().role);
    for (InetSocketAddress address : location.addresses()) {
      ServerConnection next = new ServerConnection(loop, address);
      connection = next;
      connections++;
      try {
        talkTo(next, location);
      } finally {
        if (!next.equals(silent)) {
          next.end();
        }
      }
    }
  }

  private void replaceSilent(@Nullable ServerConnection next) {
    if (silent != null) {
      silent.end();
    }
    silent = next;
  }

  /** Registers, and follows the replies. Returns when there is no server here, or no longer. */
  private void talkTo(ServerConnection current, ServerLocator.Location location) {
    Connection server = null;
    Identity registered = null;
    int silentPolls = 0;
    while (!closed) {
      Identity own = own();
      if (server != null && !own.equals(registered)) {
        registered = own;
        PeerAddress self = listener.listen(locator.listenAddress(server));
        server.send(
            new Registration(
                    location.serverId(),
                    own.role,
                    own.rank,
                    own.size,
                    self,
                    listener.lostRanks(),
                    connections)
                .encode());
      }
      switch (current.next(Math.min(leftNs(), POLL_NS))) {
        case ServerConnection.Opened(Connection connection) -> {
          server = connection;
          if (Log.isDebugEnabled()) {
            Log.debug(
                "Connected to the rendezvous %s at %s, as %s."
                    .formatted(uri, Addresses.literal(connection.remoteAddress()), own.role));
          }
        }
        case ServerConnection.Replied(Decoder message) -> {
          silentPolls = 0;
          replaceSilent(null);
          if (!onReply(message)) {
            return;
          }
        }
        case ServerConnection.Ended(Throwable cause) -> {
          onEnded(cause, server != null);
          return;
        }
        case ServerConnection.Woken() -> {}
        case null -> {
          if (givesUp(current, ++silentPolls)) {
            return;
          }
          if (silentPolls % POLLS_PER_REGISTRATION == 0) {
            registered = null;
          }
        }
      }
    }
  }

  private void onEnded(@Nullable Throwable cause, boolean wasAuthenticated) {
    if (cause instanceof WireException.WrongVersion
        || cause instanceof WireException.WrongEncryption
        || (cause instanceof WireException.WrongSecret && locator.isFixed())) {
      throw (WireException) cause;
    }
    if (!wasAuthenticated) { // If a server was there and has gone, the next dial will show it.
      onAbsent(cause instanceof WireException);
    }
  }

  /** Returns whether to leave a connection that has been silent for so many polls. */
  private boolean givesUp(ServerConnection current, int silentPolls) {
    if (current.isAwaitingHandshake() && silentPolls >= POLLS_FOR_HANDSHAKE) {
      onAbsent(true);
      return true;
    }
    if (silentPolls >= 2 * POLLS_PER_REGISTRATION && locator.isFixed() && current.isProven()) {
      // A forwarded address may lead to a new server by now, while this connection leads nowhere.
      if (silent == null) {
        replaceSilent(current);
      }
      return true;
    }
    if (silentPolls >= 2 * POLLS_PER_REGISTRATION && isMember() && !locator.isFixed()) {
      onAbsent(false);
      return true;
    }
    warnIfDiagnosed();
    if (!isMember() && locator.hasBetterAddress()) {
      return true;
    }
    // For a fixed server that takes a look-up in DNS, which is not made while the server answers.
    boolean answers = current.isProven() && silentPolls <= POLLS_PER_REGISTRATION;
    return leftNs() <= 0 || (!(answers && locator.isFixed()) && locator.hasMoved());
  }

  /** Returns false if this is not the server that was meant. */
  private boolean onReply(Decoder message) {
    ServerReply reply = message.getEnum(ServerReply.class);
    switch (reply) {
      case WAITING ->
          missingRanks.onWaiting(message.getRankSet(), message.getString(MAX_TEXT_BYTES));
      case FOUNDED -> listener.onFounded(founders(message));
      case DIRECTORY -> {
        changeRole(Role.AUTO, Role.REPLACEMENT);
        foundGroup |= isJoiner();
        listener.onDirectory(message.getList(PeerAddress::decode));
      }
      case NO_GROUP -> listener.onNoGroup(message.getString(MAX_TEXT_BYTES));
      case REFUSED -> {
        // A joiner does not believe a server that the members have left for another, since that one
        // says that the group has ended. A founder does: its refusal stays true, even if the rank
        // that runs the server was refused too, and has withdrawn the record.
        if (isJoiner() && locator.hasMoved()) {
          return false;
        }
        String who = own().rank < 0 ? "a joiner" : "rank " + own().rank;
        String why = message.getString(MAX_TEXT_BYTES);
        throw new RendezvousException("The rendezvous " + uri + " refused " + who + ": " + why);
      }
      case WRONG_SERVER -> locator.onAbsent(true);
      case ALIVE -> {}
      case SUPERSEDED -> listener.onSuperseded();
    }
    return reply != ServerReply.WRONG_SERVER;
  }

  private List<PeerAddress> founders(Decoder message) {
    List<PeerAddress> founders = message.getList(PeerAddress::decode);
    if (founders.size() != own().size) {
      throw new WireException("a membership of " + founders.size() + " ranks");
    }
    return founders;
  }

  private void onAbsent(boolean occupied) {
    if (occupied) {
      missingRanks.setHint(" A program that is not Muster holds its port.");
    }
    locator.onAbsent(occupied);
  }

  /** Gives up the rank, from any thread. A server that runs here goes on. */
  public void withdraw() {
    closed = true;
    wake();
  }

  /** Gives up the rank, and stops the server if it runs here. */
  @Override
  public void close() {
    withdraw();
    if (thread.isAlive()) {
      LockSupport.unpark(thread);
      Threads.join(thread);
    }
    locator.close();
  }
}
