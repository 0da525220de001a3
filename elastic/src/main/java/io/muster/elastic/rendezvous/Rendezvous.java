package io.muster.elastic.rendezvous;

import io.muster.core.RendezvousException;
import io.muster.core.internal.Durations;
import io.muster.core.internal.Ranks;
import io.muster.core.internal.Threads;
import io.muster.transport.Contact;
import io.muster.transport.control.Connection;
import io.muster.transport.control.EventLoop;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.WireException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.URI;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * One rank's side of the rendezvous. It keeps trying until its deadline, so ranks may start in any
 * order. It holds its claim to the rank until it is closed.
 */
public final class Rendezvous implements AutoCloseable {
  private static final Duration RETRY = Duration.ofMillis(25);

  /** A server greets at once, even while its process is busy. */
  private static final long GREETING_NS = TimeUnit.SECONDS.toNanos(10);

  private final EventLoop loop;
  private final URI uri;
  private final int rank;
  private final int size;
  private final Venue venue;

  private final Set<Integer> everSeen = new HashSet<>();
  private @Nullable List<Integer> lastSeen;
  private String remark = "";
  private @Nullable Visit visit;

  /** Prepares to meet at a URI that has passed {@link #check}. */
  public Rendezvous(
      EventLoop loop, URI uri, int rank, int size, @Nullable InetAddress bindAddress) {
    this.loop = loop;
    this.uri = uri;
    this.rank = rank;
    this.size = size;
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

  /**
   * Blocks until every rank has come, and returns their contacts in rank order.
   *
   * @param listen gives this rank's contact, from the local address that reaches the rendezvous
   */
  public List<Contact> meet(Function<InetAddress, Contact> listen, long timeoutNs) {
    long deadlineNs = System.nanoTime() + timeoutNs;
    do {
      Venue.Whereabouts whereabouts = venue.locate();
      for (InetSocketAddress address : whereabouts.addresses()) {
        Visit next = new Visit(loop, address);
        visit = next;
        try {
          List<Contact> roster = attend(next, whereabouts, listen, deadlineNs);
          if (roster != null) {
            return roster;
          }
        } catch (WireException e) {
          throw new RendezvousException(
              "Cannot use the rendezvous " + uri + ": " + e.getMessage() + ".", e);
        }
        next.end();
      }
      Threads.pause(RETRY);
    } while (System.nanoTime() - deadlineNs < 0);
    throw new RendezvousException(
        "Rank %d of %d timed out after %s at the rendezvous %s. %s%s"
            .formatted(rank, size, Durations.format(timeoutNs), uri, whoIsMissing(), remark));
  }

  /** Returns the roster, or null if this visit has come to nothing. */
  private @Nullable List<Contact> attend(
      Visit visit,
      Venue.Whereabouts whereabouts,
      Function<InetAddress, Contact> listen,
      long deadlineNs) {
    while (true) {
      long leftNs = deadlineNs - System.nanoTime();
      switch (visit.next(Math.min(leftNs, GREETING_NS))) {
        case Visit.Opened(Connection connection) ->
            connection.send(
                new Claim(
                        whereabouts.serverId(), rank, size, listen.apply(connection.localAddress()))
                    .encode());
        case Visit.Replied(Decoder message) -> {
          switch (message.getEnum(Reply.class)) {
            case WAITING -> onWaiting(message);
            case FOUNDED -> {
              return roster(message);
            }
            case REFUSED ->
                throw new RendezvousException(
                    "The rendezvous "
                        + uri
                        + " refused rank "
                        + rank
                        + ": "
                        + message.getString(Decoder.MAX_TEXT_BYTES));
            case WRONG_SERVER -> {
              venue.onAbsent(whereabouts, true);
              return null;
            }
          }
        }
        case Visit.Ended(Throwable cause) -> {
          if (cause instanceof WireException.WrongVersion wrongVersion) {
            throw wrongVersion;
          }
          onAbsent(whereabouts, cause instanceof WireException);
          return null;
        }
        case null -> {
          if (visit.isWithStranger()) {
            onAbsent(whereabouts, true);
            return null;
          }
          if (leftNs <= GREETING_NS) {
            return null;
          }
        }
      }
    }
  }

  private void onAbsent(Venue.Whereabouts whereabouts, boolean occupied) {
    if (occupied) {
      remark = " A program that is not Muster holds its port.";
    }
    venue.onAbsent(whereabouts, occupied);
  }

  private void onWaiting(Decoder message) {
    lastSeen = message.getRanks();
    everSeen.addAll(lastSeen);
    remark = message.getString(Decoder.MAX_TEXT_BYTES);
  }

  private List<Contact> roster(Decoder message) {
    List<Contact> roster = message.getList(Contact::decode);
    if (roster.size() != size) {
      throw new WireException("a roster of " + roster.size() + " ranks");
    }
    return roster;
  }

  /** Blames the ranks that never came, before those that came and gave up. */
  private String whoIsMissing() {
    List<Integer> present = lastSeen;
    if (present == null) {
      return venue.adviceWhenAbsent();
    }
    List<Integer> missing = Ranks.where(size, each -> each != rank && !everSeen.contains(each));
    if (missing.isEmpty()) {
      missing = Ranks.where(size, each -> each != rank && !present.contains(each));
    }
    return "Missing: "
        + Ranks.name(missing)
        + ". Check that every rank was started, or raise MUSTER_TIMEOUT.";
  }

  /** Gives up the rank, and stops the server if it runs here. */
  @Override
  public void close() {
    if (visit != null) {
      visit.end();
    }
    venue.close();
  }
}
