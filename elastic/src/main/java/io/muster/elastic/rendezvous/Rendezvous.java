package io.muster.elastic.rendezvous;

import io.muster.core.RendezvousException;
import io.muster.core.internal.Durations;
import io.muster.core.internal.Threads;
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
  /** Is called on the rendezvous's thread. */
  public interface Listener {
    /** Returns this rank's contact. The first call says where it is to listen. */
    PeerAddress listen(ListenAddress listenAddress);

    /** All founders have come. They are in rank order. */
    void onFounded(List<PeerAddress> founders);

    /** A group that this process may enter is running, with these members. */
    void onDirectory(List<PeerAddress> members);

    /** A joiner has found the rendezvous, but no group yet. The remark starts with a space. */
    default void onNoGroup(String hint) {}

    /** This process cannot get in. Nothing follows. */
    void onFailure(RendezvousException failure);
  }

  private record Identity(Registration.Role role, int rank, int size) {}

  private static final long RETRY_NS = TimeUnit.MILLISECONDS.toNanos(25);
  private static final long MEMBER_RETRY_NS = TimeUnit.MILLISECONDS.toNanos(200);

  /** Silence is counted in these, so that time in which this process is paused is not. */
  private static final long POLL_NS = TimeUnit.SECONDS.toNanos(1);

  /** A server greets at once, even while its process is busy. */
  private static final int POLLS_FOR_HANDSHAKE = 10;

  /** A host that is stopped or cut off closes nothing, so a member claims again to hear from it. */
  private static final int POLLS_PER_REGISTRATION = 3;

  private static final long WARN_AFTER_NS = TimeUnit.SECONDS.toNanos(5);

  private final EventLoop loop;
  private final URI uri;
  private final ServerLocator locator;
  private final Listener listener;
  private final Thread thread = Threads.daemon("rendezvous", this::run);
  private final MissingRanks missingRanks;

  private volatile Identity identity;
  private volatile @Nullable ServerConnection connection;
  private volatile boolean closed;
  private long timeoutNs;
  private long deadlineNs;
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
    this.uri = uri;
    this.listener = listener;
    identity =
        new Identity(joining ? Registration.Role.JOINER : Registration.Role.FOUNDER, rank, size);
    missingRanks = new MissingRanks(rank, size);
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
    identity = new Identity(Registration.Role.MEMBER, rank, size);
    wake();
  }

  private void wake() {
    ServerConnection current = connection;
    if (current != null) {
      current.wake();
    }
  }

  private boolean isMember() {
    return identity.role == Registration.Role.MEMBER;
  }

  private long leftNs() {
    return isMember() || foundGroup ? Durations.FOREVER_NS : deadlineNs - System.nanoTime();
  }

  private void run() {
    while (!closed) {
      try {
        tryEachAddress();
        if (leftNs() <= 0) {
          throw timedOut();
        }
        warnIfDiagnosed();
      } catch (RuntimeException e) {
        if (!isMember()) {
          listener.onFailure(
              e instanceof RendezvousException failure
                  ? failure
                  : new RendezvousException(
                      "Cannot use the rendezvous " + uri + ": " + e.getMessage() + ".", e));
          return;
        }
        System.getLogger("io.muster")
            .log(Level.DEBUG, "Could not register with the rendezvous.", e);
      }
      LockSupport.parkNanos(isMember() ? MEMBER_RETRY_NS : RETRY_NS);
    }
  }

  private RendezvousException timedOut() {
    String who =
        identity.role == Registration.Role.JOINER
            ? "A joiner"
            : "Rank " + identity.rank + " of " + identity.size;
    String why =
        identity.role == Registration.Role.JOINER
            ? "No group is running there, and a joiner never founds one."
            : missingRanks.describe(locator.adviceWhenAbsent());
    return new RendezvousException(
        "%s timed out after %s at the rendezvous %s. %s%s"
            .formatted(who, Durations.format(timeoutNs), uri, why, locator.diagnosis()));
  }

  /** Spares the user the wait for a time-out that would say the same. */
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

  /** Returns when the visit has come to nothing, or the server has gone. */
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
    if (!wasAuthenticated) { // Else the next dial will tell.
      onAbsent(cause instanceof WireException);
    }
  }

  private boolean givesUp(ServerConnection current, int silentPolls) {
    if (current.isAwaitingHandshake() && silentPolls >= POLLS_FOR_HANDSHAKE) {
      onAbsent(true);
      return true;
    }
    // Leaving a fixed server would gain nothing, and once a partition has healed it could take the
    // ends of all its members' connections for the end of the group.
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
      case WAITING ->
          missingRanks.onWaiting(message.getRanks(), message.getString(Decoder.MAX_TEXT_BYTES));
      case FOUNDED -> listener.onFounded(founders(message));
      case DIRECTORY -> {
        foundGroup |= identity.role == Registration.Role.JOINER;
        listener.onDirectory(message.getList(PeerAddress::decode));
      }
      case NO_GROUP -> listener.onNoGroup(message.getString(Decoder.MAX_TEXT_BYTES));
      case REFUSED -> {
        // A server that its members have left for another tells joiners that the group has ended.
        // What it tells founders stays true, though its host may be refused too, and be gone.
        if (identity.role == Registration.Role.JOINER && locator.hasMoved()) {
          return false;
        }
        throw new RendezvousException(
            "The rendezvous %s refused %s: %s"
                .formatted(
                    uri,
                    identity.rank < 0 ? "a joiner" : "rank " + identity.rank,
                    message.getString(Decoder.MAX_TEXT_BYTES)));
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
      missingRanks.hint(" A program that is not Muster holds its port.");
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
