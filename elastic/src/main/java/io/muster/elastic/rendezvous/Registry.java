package io.muster.elastic.rendezvous;

import io.muster.elastic.rendezvous.Registration.Role;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Encoder;
import java.time.Duration;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.function.BiConsumer;

/**
 * The registrations at one rendezvous server. It founds a group when every rank of one size has
 * registered, and tells joiners who the members are. It runs on the server's event loop.
 *
 * <p>Invariants: a founder gets a rank only while no other founder or member holds it. A
 * registration lasts as long as its connection, so a rank is free again when its holder closes or
 * dies, and no stale address is handed out.
 *
 * @param <C> a client's connection
 */
final class Registry<C> {
  /**
   * How long a founder whose rank is taken may wait before it is refused as a duplicate. If a rank
   * closes and connects again, the server can hear of the two in the wrong order.
   */
  private static final Duration DUPLICATE_GRACE = Duration.ofSeconds(2);

  /**
   * For how long no member may be connected before the group counts as ended. Members whose
   * connections were reset register again well within this.
   */
  private static final Duration REGISTER_AGAIN_WITHIN = Duration.ofSeconds(2);

  private final BiConsumer<C, Encoder> sender;

  /** Runs a task on the event loop after a delay. */
  private final BiConsumer<Duration, Runnable> timer;

  private final Map<C, Registration> registrations = new LinkedHashMap<>();

  /** The founders that wait for a rank that another process holds. */
  private final Map<C, Registration> contested = new LinkedHashMap<>();

  /** The last odd thing that happened, which a founder reports if it times out. */
  private String hint = "";

  /** The founders of the latest group, in rank order. */
  private List<PeerAddress> lastFounders = List.of();

  /** How often the last member's connection has ended. */
  private int timesEmptied;

  /** Whether no member has come back since the last of those times, and none is expected. */
  private boolean hasEnded;

  private volatile boolean hasFounded;
  private volatile boolean hasMembers;

  Registry(BiConsumer<C, Encoder> sender, BiConsumer<Duration, Runnable> timer) {
    this.sender = sender;
    this.timer = timer;
  }

  boolean hasFounded() {
    return hasFounded;
  }

  boolean hasMembers() {
    return hasMembers;
  }

  void onRegistration(C client, Registration registration) {
    // A process has one registration. An earlier one is on a connection that it has found broken.
    for (Map<C, Registration> some : List.of(registrations, contested)) {
      some.entrySet()
          .removeIf(
              each ->
                  !each.getKey().equals(client)
                      && each.getValue().address().equals(registration.address()));
    }
    if (registration.role() == Role.FOUNDER && lastFounders.contains(registration.address())) {
      sendFounded(client, registration); // The first answer was lost with its connection.
    } else if (registration.role() != Role.FOUNDER) {
      contested.remove(client);
      sendWaiting(client, List.of(), "");
      if (registration.equals(registrations.put(client, registration))) {
        return; // A member repeats its registration only to learn whether this server lives.
      }
    } else if (isHeld(registration.rank())) {
      contested.put(client, registration);
      sendWaiting(client, List.of(), RegistryMessages.RANK_HELD.formatted(registration.rank()));
      timer.accept(DUPLICATE_GRACE, () -> refuseIfStillContested(client));
    } else {
      addFounder(client, registration);
    }
    notifyWaiting();
  }

  void onWrongSecret() {
    if (!hint.equals(RegistryMessages.WRONG_SECRET)) {
      hint = RegistryMessages.WRONG_SECRET;
      notifyWaiting();
    }
  }

  void onClosed(C client) {
    contested.remove(client);
    if (registrations.remove(client) == null) {
      return;
    }
    for (Map.Entry<C, Registration> next : new LinkedHashMap<>(contested).entrySet()) {
      if (!isHeld(next.getValue().rank())) {
        contested.remove(next.getKey());
        addFounder(next.getKey(), next.getValue());
      }
    }
    notifyWaiting();
  }

  private Map<C, Registration> withRole(Role role) {
    Map<C, Registration> some = new LinkedHashMap<>(registrations);
    some.values().removeIf(each -> each.role() != role);
    return some;
  }

  private boolean isHeld(int rank) {
    return registrations.values().stream()
        .anyMatch(each -> each.role() != Role.JOINER && each.rank() == rank);
  }

  private void refuseIfStillContested(C client) {
    Registration duplicate = contested.remove(client);
    if (duplicate != null) {
      refuse(client, RegistryMessages.DUPLICATE.formatted(duplicate.rank()));
      hint = RegistryMessages.DUPLICATE_REFUSED.formatted(duplicate.rank());
      notifyWaiting();
    }
  }

  private void addFounder(C client, Registration founder) {
    assert !isHeld(founder.rank()) : "a rank has one holder";
    if (withRole(Role.FOUNDER).isEmpty()) {
      hint = "";
    }
    registrations.put(client, founder);
    Map<C, Registration> founders = withRole(Role.FOUNDER);
    for (Registration other : founders.values()) {
      if (other.conflictsWith(founder)) {
        // There is no telling who is right, so nobody is left waiting.
        String reason = RegistryMessages.sizesDiffer(founder, other);
        founders.keySet().forEach(each -> refuse(each, reason));
        return;
      }
    }
    founders.values().removeIf(each -> each.size() != founder.size());
    if (founders.size() == founder.size()) {
      found(founders);
    }
  }

  private void found(Map<C, Registration> founders) {
    SortedMap<Integer, PeerAddress> byRank = new TreeMap<>();
    founders.values().forEach(founder -> byRank.put(founder.rank(), founder.address()));
    assert byRank.size() == founders.size() && byRank.lastKey() == founders.size() - 1
        : "the founders fill every slot once";
    lastFounders = List.copyOf(byRank.values());
    hasFounded = true;
    founders.forEach(this::sendFounded);
  }

  private void sendFounded(C client, Registration founder) {
    registrations.put(client, founder.asMember());
    sender.accept(
        client, Encoder.of(ServerReply.FOUNDED).putList(lastFounders, PeerAddress::encode));
  }

  private void endIfStillEmpty(int time) {
    if (time == timesEmptied && !hasMembers) {
      hasEnded = true;
      notifyWaiting();
    }
  }

  /** Tells each joiner and each waiting founder who else is registered. */
  private void notifyWaiting() {
    Collection<Registration> members = withRole(Role.MEMBER).values();
    Map<C, Registration> founders = withRole(Role.FOUNDER);
    if (hasMembers && members.isEmpty()) {
      int time = ++timesEmptied;
      timer.accept(REGISTER_AGAIN_WITHIN, () -> endIfStillEmpty(time));
    }
    hasMembers = !members.isEmpty();
    hasEnded &= !hasMembers;
    Encoder directory =
        Encoder.of(ServerReply.DIRECTORY)
            .putList(members, (each, out) -> each.address().encode(out));
    for (C joiner : withRole(Role.JOINER).keySet()) {
      if (hasMembers) {
        sender.accept(joiner, directory);
      } else if (hasFounded && hasEnded && founders.isEmpty()) {
        refuse(joiner, RegistryMessages.GROUP_ENDED);
      } else {
        String progress = RegistryMessages.progressOf(founders.values());
        sender.accept(joiner, Encoder.of(ServerReply.NO_GROUP).putString(progress));
      }
    }
    for (Map.Entry<C, Registration> founder : founders.entrySet()) {
      Registration own = founder.getValue();
      List<Integer> present =
          founders.values().stream()
              .filter(each -> each.size() == own.size())
              .map(Registration::rank)
              .toList();
      sendWaiting(founder.getKey(), present, hint + whyNotFounded(own));
      // A founder whose rank lies beyond a running group may be a newcomer to that group.
      if (members.stream().anyMatch(member -> member.size() <= own.rank())) {
        sender.accept(founder.getKey(), directory);
      }
    }
  }

  private String whyNotFounded(Registration founder) {
    for (Registration other : registrations.values()) {
      if (other.role() != Role.JOINER && other.size() != founder.size()) {
        return RegistryMessages.OTHER_SIZE.formatted(other.rank(), other.size(), founder.size());
      }
    }
    return hasMembers ? RegistryMessages.GROUP_RUNNING : "";
  }

  private void sendWaiting(C client, List<Integer> present, String hint) {
    sender.accept(client, Encoder.of(ServerReply.WAITING).putRanks(present).putString(hint));
  }

  private void refuse(C client, String reason) {
    registrations.remove(client);
    sender.accept(client, Encoder.of(ServerReply.REFUSED).putString(reason));
  }
}
