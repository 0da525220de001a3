package io.muster.elastic.rendezvous;

import static io.muster.transport.wire.Decoder.MAX_TEXT_BYTES;

import io.muster.core.MusterException;
import io.muster.core.RendezvousException;
import io.muster.core.internal.Durations;
import io.muster.core.internal.Threads;
import io.muster.elastic.rendezvous.Registration.Role;
import io.muster.transport.BindOptions;
import io.muster.transport.ListenAddress;
import io.muster.transport.PeerAddress;
import io.muster.transport.control.Connection;
import io.muster.transport.control.EventLoop;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.WireException;
import java.io.IOException;
import java.lang.System.Logger.Level;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.URI;
import java.util.List;
import java.util.concurrent.TimeUnit;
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
   * How often a member repeats its registration, to get an answer. A server that is paused or cut
   * off closes no connection.
   */
  private static final int POLLS_PER_REGISTRATION = 3;

  /** How long a rank waits before it logs the locator's diagnosis. */
  private static final long WARN_AFTER_NS = TimeUnit.SECONDS.toNanos(5);

  private final EventLoop loop;
  private final URI uri;
  private final ServerLocator locator;
  private final Listener listener;
  private final Thread thread;
  private final MissingRanks missingRanks = new MissingRanks();

  private volatile Identity identity;
  private volatile @Nullable ServerConnection connection;
  private volatile boolean closed;
  private long timeoutNs;
  private long deadlineNs;

  /** Whether this joiner has been told of a running group. From then on it has no deadline here. */
  private boolean foundGroup;

  private boolean warned;

  /** Prepares to meet at a URI that has passed {@link RendezvousSchemes#check}. */
  public Rendezvous(
      EventLoop loop,
      URI uri,
      int rank,
      int size,
      boolean joining,
      BindOptions binding,
      Listener listener) {
    this.loop = loop;
    thread = Threads.daemon("rendezvous", () -> loop.faults().supervise(this::run));
    this.uri = uri;
    this.listener = listener;
    identity = new Identity(joining ? Role.JOINER : Role.FOUNDER, rank, size);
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
    identity = new Identity(Role.MEMBER, rank, size);
    wake();
  }

  private void wake() {
    ServerConnection current = connection;
    if (current != null) {
      current.wake();
    }
  }

  private boolean isMember() {
    return identity.role == Role.MEMBER;
  }

  private boolean isJoiner() {
    return identity.role == Role.JOINER;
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
        System.getLogger("io.muster")
            .log(Level.DEBUG, "Could not register with the rendezvous.", e);
      }
      LockSupport.parkNanos(isMember() ? MEMBER_RETRY_NS : RETRY_NS);
    }
  }

  private RendezvousException explain(Throwable cause) {
    boolean isForUsers = cause instanceof MusterException || cause instanceof WireException;
    String why = isForUsers ? cause.getMessage() : cause.toString();
    return cause instanceof RendezvousException failure
        ? failure
        : new RendezvousException("Cannot use the rendezvous " + uri + ": " + why + ".", cause);
  }

  private RendezvousException timedOut() {
    String who = isJoiner() ? "A joiner" : "Rank " + identity.rank + " of " + identity.size;
    String why =
        isJoiner()
            ? "No group is running there, and a joiner never founds one."
            : missingRanks.describe(identity.rank, identity.size, locator.adviceWhenAbsent());
    return new RendezvousException(
        "%s timed out after %s at the rendezvous %s. %s%s"
            .formatted(who, Durations.format(timeoutNs), uri, why, locator.diagnosis()));
  }

  /** Logs the diagnosis early, so that the user need not wait for the timeout to read it. */
  private void warnIfDiagnosed() {
    if (!warned && timeoutNs - leftNs() > WARN_AFTER_NS && !locator.diagnosis().isEmpty()) {
      warned = true;
      System.getLogger("io.muster")
          .log(Level.WARNING, "Still waiting at the rendezvous " + uri + "." + locator.diagnosis());
    }
  }

  private void tryEachAddress() {
    ServerLocator.Location location = locator.locate(identity.role);
    for (InetSocketAddress address : location.addresses()) {
      ServerConnection next = new ServerConnection(loop, address);
      connection = next;
      try {
        talkTo(next, location);
      } finally {
        next.end();
      }
    }
  }

  /** Registers, and follows the replies. Returns when there is no server here, or no longer. */
  private void talkTo(ServerConnection current, ServerLocator.Location location) {
    Connection server = null;
    Identity registered = null;
    int silentPolls = 0;
    while (!closed) {
      Identity own = identity;
      if (server != null && !own.equals(registered)) {
        registered = own;
        PeerAddress self = listener.listen(locator.listenAddress(server));
        server.send(
            new Registration(location.serverId(), own.role, own.rank, own.size, self).encode());
      }
      switch (current.next(Math.min(leftNs(), POLL_NS))) {
        case ServerConnection.Opened(Connection connection) -> server = connection;
        case ServerConnection.Replied(Decoder message) -> {
          silentPolls = 0;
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
          if (isMember() && silentPolls % POLLS_PER_REGISTRATION == 0) {
            registered = null;
          }
        }
      }
    }
  }

  private void onEnded(@Nullable Throwable cause, boolean wasAuthenticated) {
    if (cause instanceof WireException.WrongVersion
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
    // A member never leaves a fixed server. That would gain nothing, and when a partition heals
    // the server could see all members' connections closed, and conclude that the group has ended.
    if (isMember() && !locator.isFixed() && silentPolls >= 2 * POLLS_PER_REGISTRATION) {
      onAbsent(false);
      return true;
    }
    warnIfDiagnosed();
    return leftNs() <= 0 || locator.hasMoved();
  }

  /** Returns false if this is not the server that was meant. */
  private boolean onReply(Decoder message) {
    ServerReply reply = message.getEnum(ServerReply.class);
    switch (reply) {
      case WAITING -> missingRanks.onWaiting(message.getRanks(), message.getString(MAX_TEXT_BYTES));
      case FOUNDED -> listener.onFounded(founders(message));
      case DIRECTORY -> {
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
        String who = identity.rank < 0 ? "a joiner" : "rank " + identity.rank;
        String why = message.getString(MAX_TEXT_BYTES);
        throw new RendezvousException("The rendezvous " + uri + " refused " + who + ": " + why);
      }
      case WRONG_SERVER -> locator.onAbsent(true);
    }
    return reply != ServerReply.WRONG_SERVER;
  }

  private List<PeerAddress> founders(Decoder message) {
    List<PeerAddress> founders = message.getList(PeerAddress::decode);
    if (founders.size() != identity.size) {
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

  /** Gives up the rank, and stops the server if it runs here. */
  @Override
  public void close() {
    closed = true;
    wake();
    if (thread.isAlive()) {
      LockSupport.unpark(thread);
      Threads.join(thread);
    }
    locator.close();
  }
}
