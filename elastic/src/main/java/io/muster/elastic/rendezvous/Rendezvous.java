package io.muster.elastic.rendezvous;

import io.muster.core.RendezvousException;
import io.muster.core.internal.Durations;
import io.muster.core.internal.Threads;
import io.muster.transport.Contact;
import io.muster.transport.control.Connection;
import io.muster.transport.control.EventLoop;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.WireException;
import java.lang.System.Logger.Level;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.URI;
import java.nio.file.Path;
import java.util.List;
import java.util.Objects;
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
    /** Returns this rank's contact, given the local address that reaches the rendezvous. */
    Contact listen(InetAddress reachesRendezvous);

    /** All founders have come. They are in rank order. */
    void onFounded(List<Contact> founders);

    /** A group that this process may enter is running, with these members. */
    void onDirectory(List<Contact> members);

    /** A joiner has found the rendezvous, but no group yet. The remark starts with a space. */
    default void onNoGroup(String remark) {}

    /** This process cannot get in. Nothing follows. */
    void onFailure(RendezvousException failure);
  }

  private record Identity(Claim.Role role, int rank, int size) {}

  private static final long RETRY_NS = TimeUnit.MILLISECONDS.toNanos(25);
  private static final long MEMBER_RETRY_NS = TimeUnit.MILLISECONDS.toNanos(200);

  /** A server greets at once, even while its process is busy. */
  private static final long GREETING_NS = TimeUnit.SECONDS.toNanos(10);

  private final EventLoop loop;
  private final URI uri;
  private final Venue venue;
  private final Listener listener;
  private final Thread thread = Threads.daemon("rendezvous", this::run);
  private final Absentees absentees;

  private volatile Identity identity;
  private volatile @Nullable Visit visit;
  private volatile boolean closed;
  private long timeoutNs;
  private long deadlineNs;
  private boolean foundGroup;

  /** Prepares to meet at a URI that has passed {@link #check}. */
  public Rendezvous(
      EventLoop loop,
      URI uri,
      int rank,
      int size,
      boolean joining,
      @Nullable InetAddress bindAddress,
      Listener listener) {
    this.loop = loop;
    this.uri = uri;
    this.listener = listener;
    identity = new Identity(joining ? Claim.Role.JOINER : Claim.Role.FOUNDER, rank, size);
    absentees = new Absentees(rank, size);
    venue =
        "file".equalsIgnoreCase(uri.getScheme())
            ? new FileVenue(
                loop,
                Path.of(uri),
                Objects.requireNonNullElse(bindAddress, InetAddress.getLoopbackAddress()))
            : new TcpVenue(loop, uri, rank == 0, bindAddress);
  }

  /** Throws {@link IllegalArgumentException} unless the URI names a rendezvous. */
  public static URI check(URI uri) {
    boolean valid =
        "file".equalsIgnoreCase(uri.getScheme())
            ? !uri.isOpaque()
                && uri.getAuthority() == null
                && uri.getQuery() == null
                && uri.getFragment() == null
            : "tcp".equalsIgnoreCase(uri.getScheme())
                && uri.getHost() != null
                && uri.getPort() > 0
                && uri.getPort() <= 65535;
    if (!valid) {
      throw new IllegalArgumentException(
          "The rendezvous "
              + uri
              + " is neither tcp://host:port, with a port from 1 to 65535, nor file:///absolute/path.");
    }
    return uri;
  }

  /** Starts to look for the group. */
  public void start(long timeoutNs) {
    this.timeoutNs = timeoutNs;
    deadlineNs = System.nanoTime() + timeoutNs;
    thread.start();
  }

  /** Registers this process as a member, from now on. From any thread. */
  public void becomeMember(int rank, int size) {
    identity = new Identity(Claim.Role.MEMBER, rank, size);
    prod();
  }

  private void prod() {
    Visit current = visit;
    if (current != null) {
      current.prod();
    }
  }

  private boolean isMember() {
    return identity.role == Claim.Role.MEMBER;
  }

  private long leftNs() {
    return isMember() || foundGroup ? Durations.FOREVER_NS : deadlineNs - System.nanoTime();
  }

  private void run() {
    while (!closed) {
      try {
        visitAll();
        if (leftNs() <= 0) {
          throw timedOut();
        }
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
        identity.role == Claim.Role.JOINER
            ? "A joiner"
            : "Rank " + identity.rank + " of " + identity.size;
    String why =
        identity.role == Claim.Role.JOINER
            ? "No group is running there, and a joiner never founds one."
            : absentees.describe(venue.adviceWhenAbsent());
    return new RendezvousException(
        "%s timed out after %s at the rendezvous %s. %s"
            .formatted(who, Durations.format(timeoutNs), uri, why));
  }

  private void visitAll() {
    Venue.Whereabouts whereabouts = venue.locate(identity.role);
    for (InetSocketAddress address : whereabouts.addresses()) {
      Visit next = new Visit(loop, address);
      visit = next;
      try {
        attend(next, whereabouts);
      } finally {
        next.end();
      }
    }
  }

  /** Returns when the visit has come to nothing, or the server has gone. */
  private void attend(Visit current, Venue.Whereabouts whereabouts) {
    Connection server = null;
    Identity claimed = null;
    boolean answerDue = false;
    while (!closed) {
      Identity own = identity;
      if (server != null && !own.equals(claimed)) {
        claimed = own;
        server.send(
            new Claim(
                    whereabouts.serverId(),
                    own.role,
                    own.rank,
                    own.size,
                    listener.listen(server.localAddress()))
                .encode());
      }
      switch (current.next(Math.min(leftNs(), GREETING_NS))) {
        case Visit.Opened(Connection connection) -> server = connection;
        case Visit.Replied(Decoder message) -> {
          answerDue = false;
          if (!onReply(message)) {
            venue.onAbsent(whereabouts, true);
            return;
          }
        }
        case Visit.Ended(Throwable cause) -> {
          if (cause instanceof WireException.WrongVersion wrongVersion) {
            throw wrongVersion;
          }
          onAbsent(whereabouts, cause instanceof WireException);
          return;
        }
        case Visit.Prodded() -> {}
        case null -> {
          if (current.isWithStranger()) {
            onAbsent(whereabouts, true);
            return;
          }
          if (leftNs() <= 0 || venue.hasMoved()) {
            return;
          }
          if (answerDue) {
            onAbsent(whereabouts, false);
            return;
          }
          // A host that is stopped or cut off closes nothing, so a member claims again to hear from
          // it.
          if (isMember()) {
            answerDue = true;
            claimed = null;
          }
        }
      }
    }
  }

  /** Returns false if this is not the server that was meant. */
  private boolean onReply(Decoder message) {
    Reply reply = message.getEnum(Reply.class);
    switch (reply) {
      case WAITING ->
          absentees.onWaiting(message.getRanks(), message.getString(Decoder.MAX_TEXT_BYTES));
      case FOUNDED -> listener.onFounded(founders(message));
      case DIRECTORY -> {
        foundGroup |= identity.role == Claim.Role.JOINER;
        listener.onDirectory(message.getList(Contact::decode));
      }
      case NO_GROUP -> listener.onNoGroup(message.getString(Decoder.MAX_TEXT_BYTES));
      case REFUSED ->
          throw new RendezvousException(
              "The rendezvous "
                  + uri
                  + " refused "
                  + (identity.rank < 0 ? "a joiner" : "rank " + identity.rank)
                  + ": "
                  + message.getString(Decoder.MAX_TEXT_BYTES));
      case WRONG_SERVER -> {}
    }
    return reply != Reply.WRONG_SERVER;
  }

  private List<Contact> founders(Decoder message) {
    List<Contact> founders = message.getList(Contact::decode);
    if (founders.size() != identity.size) {
      throw new WireException("a roster of " + founders.size() + " ranks");
    }
    return founders;
  }

  private void onAbsent(Venue.Whereabouts whereabouts, boolean occupied) {
    if (occupied) {
      absentees.remark(" A program that is not Muster holds its port.");
    }
    venue.onAbsent(whereabouts, occupied);
  }

  /** Gives up the rank, and stops the server if it runs here. */
  @Override
  public void close() {
    closed = true;
    prod();
    if (thread.isAlive()) {
      LockSupport.unpark(thread);
      Threads.join(thread);
    }
    venue.close();
  }
}
