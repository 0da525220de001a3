package io.muster.elastic.rendezvous;

import static java.util.Objects.requireNonNull;

import io.muster.transport.Contact;
import io.muster.transport.control.Connection;
import io.muster.transport.control.EventLoop;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.security.SecureRandom;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Comparator;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Takes the roll of one group after another. A claim lasts as long as its connection, so a rank is
 * free again when its holder closes or dies, and nothing stale is ever handed out.
 */
public final class RendezvousServer implements AutoCloseable {
  /** The id in a claim that is meant for whichever server has the port. */
  static final long ANY = 0;

  /** A rank that closes and connects again can be heard in the wrong order. */
  private static final Duration HANDOVER = Duration.ofSeconds(2);

  private final EventLoop loop;
  private final long id = new SecureRandom().nextLong() | 1;
  private final List<EventLoop.Server> ports = new ArrayList<>();

  // Only the loop's thread touches these.
  private final Map<Connection, Claim> waiting = new LinkedHashMap<>();
  private final Map<Connection, Claim> founded = new HashMap<>();
  private final Map<Connection, Claim> contested = new LinkedHashMap<>();
  private String remark = "";

  private RendezvousServer(EventLoop loop) {
    this.loop = loop;
  }

  /**
   * Listens on the first address, and on those of the others that it can. One loopback address
   * stands for both families, so that ranks may spell it as they like.
   *
   * @param port 0 picks a free one
   */
  public static RendezvousServer start(EventLoop loop, Collection<InetAddress> addresses, int port)
      throws IOException {
    Set<InetAddress> all = new LinkedHashSet<>(addresses);
    if (port != 0 && addresses.stream().anyMatch(InetAddress::isLoopbackAddress)) {
      all.addAll(List.of(InetAddress.ofLiteral("127.0.0.1"), InetAddress.ofLiteral("::1")));
    }
    RendezvousServer server = new RendezvousServer(loop);
    Connection.Listener listener = server.new Claimants();
    for (InetAddress address : all) {
      try {
        server.ports.add(loop.listen(new InetSocketAddress(address, port), listener));
      } catch (IOException e) {
        if (server.ports.isEmpty()) {
          throw e;
        }
      }
    }
    return server;
  }

  /** Returns the port it listens on. */
  public int port() {
    return ports.getFirst().address().getPort();
  }

  long id() {
    return id;
  }

  private void onClaim(Connection claimant, Claim claim) {
    if (claim.serverId() != ANY && claim.serverId() != id) {
      claimant.send(Encoder.of(Reply.WRONG_SERVER));
    } else if (isHeld(claim.rank())) {
      contested.put(claimant, claim);
      announce(claimant, List.of(), " Another process holds rank " + claim.rank() + ".");
      loop.schedule(HANDOVER, () -> refuseIfStillContested(claimant));
    } else {
      admit(claimant, claim);
    }
  }

  private boolean isHeld(int rank) {
    return Stream.concat(waiting.values().stream(), founded.values().stream())
        .anyMatch(claim -> claim.rank() == rank);
  }

  private void refuseIfStillContested(Connection claimant) {
    Claim claim = contested.remove(claimant);
    if (claim != null) {
      refuse(
          claimant,
          "rank %d is a duplicate: another process already holds it. Give each process its own RANK, and each job its own rendezvous."
              .formatted(claim.rank()));
      remark = " A second process claimed rank " + claim.rank() + " and was refused.";
      announce();
    }
  }

  private void admit(Connection claimant, Claim claim) {
    Claim first = waiting.values().stream().findFirst().orElse(claim);
    if (waiting.isEmpty()) {
      remark = "";
    }
    waiting.put(claimant, claim);
    if (first.size() != claim.size()) {
      // There is no telling who is right, so nobody is left waiting.
      String reason =
          "rank %d gives the size as %d, but rank %d gives it as %d. Set the same WORLD_SIZE on every rank."
              .formatted(claim.rank(), claim.size(), first.rank(), first.size());
      waiting.keySet().forEach(each -> refuse(each, reason));
      waiting.clear();
    } else if (waiting.size() == claim.size()) {
      found();
    } else {
      announce();
    }
  }

  private void found() {
    List<Contact> roster =
        waiting.values().stream()
            .sorted(Comparator.comparingInt(Claim::rank))
            .map(Claim::contact)
            .toList();
    Encoder message = Encoder.of(Reply.FOUNDED).putList(roster, Contact::encode);
    waiting.keySet().forEach(claimant -> claimant.send(message));
    founded.putAll(waiting);
    waiting.clear();
  }

  private void announce() {
    List<Integer> ranks = waiting.values().stream().map(Claim::rank).toList();
    String running =
        founded.values().stream()
            .findAny()
            .map(claim -> " A group of size " + claim.size() + " is already running here.")
            .orElse("");
    waiting.keySet().forEach(claimant -> announce(claimant, ranks, remark + running));
  }

  private static void announce(Connection claimant, List<Integer> ranks, String remark) {
    claimant.send(Encoder.of(Reply.WAITING).putRanks(ranks).putString(remark));
  }

  private static void refuse(Connection claimant, String reason) {
    claimant.send(Encoder.of(Reply.REFUSED).putString(reason));
  }

  private void onLeft(Connection claimant) {
    contested.remove(claimant);
    if (waiting.remove(claimant) != null) {
      announce();
    }
    founded.remove(claimant);
    for (Connection next : List.copyOf(contested.keySet())) {
      Claim claim = requireNonNull(contested.get(next));
      if (!isHeld(claim.rank())) {
        contested.remove(next);
        admit(next, claim);
      }
    }
  }

  /** Frees the port. Connections end with their event loop. */
  @Override
  public void close() {
    ports.forEach(EventLoop.Server::close);
  }

  private final class Claimants implements Connection.Listener {
    @Override
    public void onMessage(Connection connection, Decoder message) {
      onClaim(connection, Claim.decode(message));
    }

    @Override
    public void onClosed(Connection connection, @Nullable Throwable cause) {
      onLeft(connection);
    }
  }
}
