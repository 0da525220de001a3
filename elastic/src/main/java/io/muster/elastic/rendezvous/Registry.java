package io.muster.elastic.rendezvous;

import static java.util.Objects.requireNonNull;

import io.muster.core.internal.Ranks;
import io.muster.transport.PeerAddress;
import io.muster.transport.control.Connection;
import io.muster.transport.control.EventLoop;
import io.muster.transport.wire.Encoder;
import java.time.Duration;
import java.util.Collection;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * The claims at one rendezvous server. A claim lasts as long as its connection, so a rank is free
 * again when its holder closes or dies, and nothing stale is ever handed out. Runs on the event
 * loop.
 */
final class Registry {
  /** A rank that closes and connects again can be heard in the wrong order. */
  private static final Duration DUPLICATE_GRACE = Duration.ofSeconds(2);

  private static final String WRONG_SECRET =
      " A process with another MUSTER_SECRET was turned away.";

  private final EventLoop loop;
  private final Map<Connection, Registration> registrations = new LinkedHashMap<>();
  private final Map<Connection, Registration> contested = new LinkedHashMap<>();
  private String hint = "";
  private volatile boolean hasFounded;
  private volatile boolean hasMembers;

  Registry(EventLoop loop) {
    this.loop = loop;
  }

  boolean hasFounded() {
    return hasFounded;
  }

  boolean hasMembers() {
    return hasMembers;
  }

  void onRegistration(Connection client, Registration registration) {
    if (registration.role() != Registration.Role.FOUNDER) {
      contested.remove(client);
      client.send(waiting(List.of(), ""));
      if (registration.equals(registrations.put(client, registration))) {
        return; // It only asks whether this server lives.
      }
    } else if (isHeld(registration.rank())) {
      contested.put(client, registration);
      client.send(waiting(List.of(), " Another process holds rank " + registration.rank() + "."));
      loop.schedule(DUPLICATE_GRACE, () -> refuseIfStillContested(client));
    } else {
      addFounder(client, registration);
    }
    notifyWaiting();
  }

  void onWrongSecret() {
    if (!hint.equals(WRONG_SECRET)) {
      hint = WRONG_SECRET;
      notifyWaiting();
    }
  }

  void onLeft(Connection client) {
    contested.remove(client);
    if (registrations.remove(client) == null) {
      return;
    }
    for (Connection next : List.copyOf(contested.keySet())) {
      Registration registration = requireNonNull(contested.get(next));
      if (!isHeld(registration.rank())) {
        contested.remove(next);
        addFounder(next, registration);
      }
    }
    notifyWaiting();
  }

  private Map<Connection, Registration> withRole(Registration.Role role) {
    Map<Connection, Registration> some = new LinkedHashMap<>(registrations);
    some.values().removeIf(registration -> registration.role() != role);
    return some;
  }

  private boolean isHeld(int rank) {
    return registrations.values().stream()
        .anyMatch(
            registration ->
                registration.role() != Registration.Role.JOINER && registration.rank() == rank);
  }

  private void refuseIfStillContested(Connection client) {
    Registration registration = contested.remove(client);
    if (registration != null) {
      refuse(
          client,
          "rank %d is a duplicate: another process already holds it. Give each process its own RANK, and each job its own rendezvous."
              .formatted(registration.rank()));
      hint = " A second process claimed rank " + registration.rank() + " and was refused.";
      notifyWaiting();
    }
  }

  private void addFounder(Connection client, Registration registration) {
    Map<Connection, Registration> founders = withRole(Registration.Role.FOUNDER);
    if (founders.isEmpty()) {
      hint = "";
    }
    Registration other =
        founders.values().stream()
            .filter(each -> disagree(each, registration))
            .findFirst()
            .orElse(null);
    founders.put(client, registration);
    registrations.put(client, registration);
    if (other != null) {
      // There is no telling who is right, so nobody is left waiting.
      String reason =
          "rank %d gives the size as %d, but rank %d gives it as %d. Set the same WORLD_SIZE on every rank."
              .formatted(registration.rank(), registration.size(), other.rank(), other.size());
      founders.keySet().forEach(each -> refuse(each, reason));
      return;
    }
    founders.values().removeIf(each -> each.size() != registration.size());
    if (founders.size() == registration.size()) {
      found(founders);
    }
  }

  /**
   * A rank beyond the smaller size is no disagreement: it may be a newcomer that has come early.
   */
  private static boolean disagree(Registration one, Registration other) {
    return one.size() != other.size()
        && Math.max(one.rank(), other.rank()) < Math.min(one.size(), other.size());
  }

  private void found(Map<Connection, Registration> founders) {
    List<PeerAddress> membership =
        founders.values().stream()
            .sorted(Comparator.comparingInt(Registration::rank))
            .map(Registration::address)
            .toList();
    Encoder message = Encoder.of(ServerReply.FOUNDED).putList(membership, PeerAddress::encode);
    hasFounded = true;
    founders.forEach(
        (founder, registration) -> {
          registrations.put(founder, registration.asMember());
          founder.send(message);
        });
  }

  /** Tells those who wait how things stand. */
  private void notifyWaiting() {
    Collection<Registration> members = withRole(Registration.Role.MEMBER).values();
    Map<Connection, Registration> founders = withRole(Registration.Role.FOUNDER);
    hasMembers = !members.isEmpty();
    Encoder directory =
        Encoder.of(ServerReply.DIRECTORY)
            .putList(members.stream().map(Registration::address).toList(), PeerAddress::encode);
    for (Connection joiner : withRole(Registration.Role.JOINER).keySet()) {
      if (hasMembers) {
        joiner.send(directory);
      } else if (hasFounded && founders.isEmpty()) {
        refuse(joiner, "the group has ended: none of its members is left to admit a joiner.");
      } else {
        joiner.send(Encoder.of(ServerReply.NO_GROUP).putString(progressOf(founders.values())));
      }
    }
    founders.forEach(
        (founder, own) -> {
          List<Integer> present =
              founders.values().stream()
                  .filter(registration -> registration.size() == own.size())
                  .map(Registration::rank)
                  .toList();
          founder.send(waiting(present, hint + otherSizes(own)));
          if (members.stream().anyMatch(member -> member.size() <= own.rank())) {
            founder.send(directory);
          }
        });
  }

  private static String progressOf(Collection<Registration> founders) {
    List<Integer> present = founders.stream().map(Registration::rank).toList();
    int size = founders.stream().mapToInt(Registration::size).min().orElse(0);
    return present.isEmpty()
        ? " No rank has come."
        : " Waiting to found one: %s. Missing: %s."
            .formatted(
                Ranks.name(present),
                Ranks.name(Ranks.where(size, rank -> !present.contains(rank))));
  }

  private String otherSizes(Registration own) {
    for (Registration other : registrations.values()) {
      if (other.role() != Registration.Role.JOINER && other.size() != own.size()) {
        return " Rank %d gives the size as %d, not %d: set the same WORLD_SIZE on every rank, or have the smaller group call extendTo."
            .formatted(other.rank(), other.size(), own.size());
      }
    }
    return hasMembers
        ? " A group is already running here; to replace one of its ranks, set MUSTER_JOINING=1."
        : "";
  }

  private static Encoder waiting(List<Integer> ranks, String hint) {
    return Encoder.of(ServerReply.WAITING).putRanks(ranks).putString(hint);
  }

  private void refuse(Connection client, String reason) {
    registrations.remove(client);
    client.send(Encoder.of(ServerReply.REFUSED).putString(reason));
  }
}
