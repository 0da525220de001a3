package io.muster.elastic.rendezvous;

import static java.util.Objects.requireNonNull;

import io.muster.core.internal.Ranks;
import io.muster.elastic.rendezvous.Registration.Role;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Encoder;
import java.time.Duration;
import java.util.BitSet;
import java.util.Collection;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.SequencedSet;
import java.util.Set;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.function.BiConsumer;
import java.util.function.Predicate;

/**
 * The registrations at one rendezvous server. It founds a group when every rank of one size has
 * registered, and tells joiners who the members are. It runs on the server's event loop.
 *
 * <p>Invariants: a founder gets a rank only while no other founder or member holds it. A
 * registration lasts as long as its connection, so a rank is free again when its holder closes or
 * dies, and no stale address is handed out.
 *
 * <p>A process with the role {@link Role#AUTO} founds a group only if no member has been connected
 * for {@link #REGISTER_AGAIN_WITHIN}. A new server waits that long too, because the members of a
 * running group may be on their way to it.
 *
 * <p>Members that take longer still find a new group in the place of theirs. They are told to leave
 * their own, so that there is one group again.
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

  /** For how long a member whose rank has been claimed anew may fail to repeat its registration. */
  private static final Duration CONFIRM_WITHIN = Duration.ofSeconds(10);

  /** Up to this many clients are told of every change at once. */
  private static final int MAX_CLIENTS_TOLD_AT_ONCE = 32;

  /**
   * More clients are told of changes at most once in this long for each of them. So the server
   * sends as many messages in a second, however many ranks are starting.
   */
  private static final Duration PAUSE_PER_CLIENT = Duration.ofMillis(1);

  private final BiConsumer<C, Encoder> sender;

  /** Runs a task on the event loop after a delay. */
  private final BiConsumer<Duration, Runnable> timer;

  private final Map<C, Registration> registrations = new LinkedHashMap<>();

  /** The founders that wait for a rank that another process holds. */
  private final Map<C, Registration> contested = new LinkedHashMap<>();

  /** The members whose ranks have been claimed anew, and that have not been heard from since. */
  private final Set<C> unconfirmed = new HashSet<>();

  /** The last odd thing that happened, which a founder reports if it times out. */
  private String hint = "";

  /** The founders of the latest group, in rank order. */
  private SequencedSet<PeerAddress> lastFounders = new LinkedHashSet<>();

  /** How often the last member's connection has ended. */
  private int timesEmptied;

  /**
   * Whether no member has come since the last of those times or the start, and none is expected.
   */
  private boolean hasEnded;

  /**
   * If the latest group was founded automatically, the incarnations that can be in it: those that
   * have come here as anything but a member. Otherwise it is empty.
   */
  private final SequencedSet<Long> entrants = new LinkedHashSet<>();

  /** Whether clients have just been told of a change, so that the next must wait. */
  private boolean isPausing;

  /** Whether something has changed in that pause. */
  private boolean hasNews;

  private volatile boolean hasFounded;
  private volatile boolean hasMembers;

  Registry(BiConsumer<C, Encoder> sender, BiConsumer<Duration, Runnable> timer) {
    this.sender = sender;
    this.timer = timer;
    timer.accept(REGISTER_AGAIN_WITHIN, () -> endIfStillEmpty(0));
  }

  boolean hasFounded() {
    return hasFounded;
  }

  boolean hasMembers() {
    return hasMembers;
  }

  void onRegistration(C client, Registration registration) {
    unconfirmed.remove(client);
    if (registrations.values().stream()
        .anyMatch(
            each ->
                each.address().equals(registration.address())
                    && each.connection() > registration.connection())) {
      return; // It was held up on a connection that the process has since replaced.
    }
    // A process has one registration. An earlier one is on a connection that it has found broken.
    for (Map<C, Registration> some : List.of(registrations, contested)) {
      some.entrySet()
          .removeIf(
              each ->
                  !each.getKey().equals(client)
                      && each.getValue().address().equals(registration.address()));
    }
    if (registration.equals(registrations.get(client))) {
      sender.accept(client, Encoder.of(ServerReply.ALIVE));
      return;
    }
    if (isSuperseded(registration)) {
      sender.accept(client, Encoder.of(ServerReply.SUPERSEDED));
      return;
    }
    if (!entrants.isEmpty()) {
      entrants.addLast(registration.address().incarnation());
    }
    // Each `muster status` is an entrant too. Those that have gone are forgotten in time.
    if (entrants.size() > 2 * Ranks.MAX_SIZE) {
      long oldest = entrants.removeFirst();
      if (registrations.values().stream()
          .anyMatch(each -> each.address().incarnation() == oldest)) {
        entrants.addLast(oldest);
      }
    }
    if (registration.role().isFounder() && lastFounders.contains(registration.address())) {
      sendFounded(client, registration); // The first answer was lost with its connection.
    } else if (!registration.role().isFounder()) {
      contested.remove(client);
      sendWaiting(client, new BitSet(), "");
      registrations.put(client, registration);
    } else if (registration.role() == Role.AUTO) {
      addAuto(client, registration);
    } else if (isHeld(registration.rank())) {
      contested.put(client, registration);
      sendWaiting(client, new BitSet(), RegistryMessages.RANK_HELD.formatted(registration.rank()));
      timer.accept(DUPLICATE_GRACE, () -> refuseIfStillContested(client));
    } else {
      addFounder(client, registration);
    }
    onChange();
  }

  /**
   * It can be told only at a fixed address. A group whose server can move also has members that
   * have entered by another.
   */
  private boolean isSuperseded(Registration member) {
    return member.role().isMember()
        && member.serverId() == RendezvousServer.ANY
        && hasMembers
        && !entrants.isEmpty()
        && !entrants.contains(member.address().incarnation());
  }

  void onTurnedAway(String why) {
    if (!hint.equals(why)) {
      hint = why;
      onChange();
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
    onChange();
  }

  private Map<C, Registration> withRole(Predicate<Role> test) {
    Map<C, Registration> some = new LinkedHashMap<>(registrations);
    some.values().removeIf(each -> !test.test(each.role()));
    return some;
  }

  private boolean isHeld(int rank) {
    return registrations.values().stream()
        .anyMatch(each -> !each.role().isJoiner() && each.rank() == rank);
  }

  private boolean isRunning() {
    return registrations.values().stream().anyMatch(each -> each.role() == Role.MEMBER);
  }

  private boolean isLost(int rank) {
    return registrations.values().stream()
        .anyMatch(each -> each.role() == Role.MEMBER && each.lost().contains(rank));
  }

  /**
   * Refuses a founder that has been started in the place of a lost member. It would wait for ever.
   * One whose predecessor closed the group may wait, because the others may do the same and found
   * the next.
   */
  private void refuseIfStillLost(C client, Registration founder) {
    if (founder.equals(registrations.get(client)) && isLost(founder.rank())) {
      refuse(client, RegistryMessages.REPLACES_LOST_RANK);
      onChange();
    }
  }

  /**
   * An earlier holder of the rank may have gone with its host, and so without closing its
   * connection. If it is a founder, it gives way at once, and if it is a member, unless it shows
   * that it lives.
   */
  private void addAuto(C client, Registration auto) {
    withRole(Role::isMember)
        .forEach(
            (holder, member) -> {
              if (member.rank() == auto.rank() && unconfirmed.add(holder)) {
                timer.accept(CONFIRM_WITHIN, () -> forgetIfUnconfirmed(holder));
              }
            });
    if (isRunning()) {
      registrations.put(client, auto.as(Role.REPLACEMENT));
      return;
    }
    withRole(Role::isFounder)
        .forEach(
            (earlier, founder) -> {
              if (founder.rank() == auto.rank()) {
                refuse(earlier, RegistryMessages.DUPLICATE.formatted(auto.rank()));
              }
            });
    addFounder(client, auto);
  }

  private void forgetIfUnconfirmed(C member) {
    if (unconfirmed.remove(member)) {
      onClosed(member);
    }
  }

  private void refuseIfStillContested(C client) {
    Registration duplicate = contested.remove(client);
    if (duplicate != null) {
      refuse(client, RegistryMessages.DUPLICATE.formatted(duplicate.rank()));
      hint = RegistryMessages.DUPLICATE_REFUSED.formatted(duplicate.rank());
      onChange();
    }
  }

  private void addFounder(C client, Registration founder) {
    if (withRole(Role::isFounder).isEmpty()) {
      hint = "";
    }
    registrations.put(client, founder);
    Map<C, Registration> founders = withRole(Role::isFounder);
    for (Registration other : founders.values()) {
      if (other.conflictsWith(founder)) {
        // There is no telling who is right, so nobody is left waiting.
        String reason = RegistryMessages.sizesDiffer(founder, other);
        founders.keySet().forEach(each -> refuse(each, reason));
        return;
      }
    }
    foundIfComplete(founder.size());
  }

  private void foundIfComplete(int size) {
    Map<C, Registration> founders = withRole(Role::isFounder);
    founders.values().removeIf(each -> each.size() != size);
    if (founders.size() == size
        && (hasEnded || founders.values().stream().noneMatch(each -> each.role() == Role.AUTO))) {
      found(founders);
    }
  }

  private void found(Map<C, Registration> founders) {
    SortedMap<Integer, PeerAddress> byRank = new TreeMap<>();
    founders.values().forEach(founder -> byRank.put(founder.rank(), founder.address()));
    assert byRank.size() == founders.size() && byRank.lastKey() == founders.size() - 1
        : "the founders fill every slot once";
    lastFounders = new LinkedHashSet<>(byRank.values());
    entrants.clear();
    if (founders.values().stream().anyMatch(each -> each.role() == Role.AUTO)) {
      registrations.values().forEach(each -> entrants.add(each.address().incarnation()));
    }
    hasFounded = true;
    founders.forEach(this::sendFounded);
  }

  private void sendFounded(C client, Registration founder) {
    registrations.put(client, founder.as(Role.MEMBER));
    sender.accept(
        client, Encoder.of(ServerReply.FOUNDED).putList(lastFounders, PeerAddress::encode));
  }

  private void endIfStillEmpty(int time) {
    if (time == timesEmptied && !hasMembers) {
      hasEnded = true;
      withRole(Role::isFounder).values().stream()
          .mapToInt(Registration::size)
          .min()
          .ifPresent(this::foundIfComplete);
      onChange();
    }
  }

  /** Draws the consequences of a change, and has the clients told of it. */
  private void onChange() {
    if (isRunning()) {
      registrations.replaceAll(
          (_, each) -> each.role() == Role.AUTO ? each.as(Role.REPLACEMENT) : each);
    }
    boolean hadMembers = hasMembers;
    hasMembers = registrations.values().stream().anyMatch(each -> each.role().isMember());
    if (hadMembers && !hasMembers) {
      int time = ++timesEmptied;
      timer.accept(REGISTER_AGAIN_WITHIN, () -> endIfStillEmpty(time));
    }
    hasFounded |= hasMembers;
    hasEnded &= !hasMembers;
    hasNews = true;
    notifyUnlessPausing();
  }

  private void notifyUnlessPausing() {
    if (!hasNews || isPausing) {
      return;
    }
    hasNews = false;
    notifyWaiting();
    if (registrations.size() > MAX_CLIENTS_TOLD_AT_ONCE) {
      isPausing = true;
      timer.accept(PAUSE_PER_CLIENT.multipliedBy(registrations.size()), this::endPause);
    }
  }

  private void endPause() {
    isPausing = false;
    notifyUnlessPausing();
  }

  /** Tells each joiner and each waiting founder who else is registered. */
  private void notifyWaiting() {
    Collection<Registration> members = withRole(Role::isMember).values();
    Map<C, Registration> founders = withRole(Role::isFounder);
    Map<Integer, BitSet> presentBySize = new HashMap<>();
    for (Registration founder : founders.values()) {
      presentBySize.computeIfAbsent(founder.size(), _ -> new BitSet()).set(founder.rank());
    }
    Encoder directory =
        Encoder.of(ServerReply.DIRECTORY)
            .putList(members, (each, out) -> each.address().encode(out));
    boolean cannotBeRunning = hasEnded && (hasFounded || areAllSlotsWaiting());
    for (Map.Entry<C, Registration> each : withRole(Role::isJoiner).entrySet()) {
      C joiner = each.getKey();
      if (hasMembers) {
        sender.accept(joiner, directory);
      } else if (each.getValue().role() == Role.REPLACEMENT && cannotBeRunning) {
        // It has told its program that it is a joiner, and so cannot become a founder.
        refuse(joiner, RegistryMessages.GROUP_ENDED_BEFORE_JOIN);
      } else if (hasFounded && hasEnded && founders.isEmpty()) {
        refuse(joiner, RegistryMessages.GROUP_ENDED);
      } else {
        String progress = RegistryMessages.progressOf(founders.values());
        sender.accept(joiner, Encoder.of(ServerReply.NO_GROUP).putString(progress));
      }
    }
    for (Map.Entry<C, Registration> founder : founders.entrySet()) {
      Registration own = founder.getValue();
      BitSet present = requireNonNull(presentBySize.get(own.size()));
      sendWaiting(founder.getKey(), present, hint + whyNotFounded(own));
      if (own.role() == Role.AUTO) {
        continue;
      }
      if (isLost(own.rank()) && members.stream().anyMatch(member -> member.size() == own.size())) {
        C client = founder.getKey();
        timer.accept(DUPLICATE_GRACE, () -> refuseIfStillLost(client, own));
      }
      // A founder whose rank lies beyond a running group may be a newcomer to that group.
      if (members.stream().anyMatch(member -> member.size() <= own.rank())) {
        sender.accept(founder.getKey(), directory);
      }
    }
  }

  /** Returns whether a process waits for every slot of some founder's or replacement's size. */
  private boolean areAllSlotsWaiting() {
    Collection<Registration> waiting = withRole(role -> role != Role.JOINER).values();
    BitSet ranks = new BitSet();
    waiting.forEach(each -> ranks.set(each.rank()));
    return waiting.stream().anyMatch(each -> each.size() <= ranks.nextClearBit(0));
  }

  private String whyNotFounded(Registration founder) {
    if (founder.role() == Role.AUTO && hasMembers) {
      return RegistryMessages.GROUP_STOPPING;
    }
    if (registrations.values().stream()
        .anyMatch(each -> each.role().isMember() && each.size() == founder.size())) {
      return RegistryMessages.GROUP_RUNNING;
    }
    for (Registration other : registrations.values()) {
      if (!other.role().isJoiner() && other.size() != founder.size()) {
        return RegistryMessages.OTHER_SIZE.formatted(other.rank(), other.size(), founder.size());
      }
    }
    return "";
  }

  private void sendWaiting(C client, BitSet present, String hint) {
    sender.accept(client, Encoder.of(ServerReply.WAITING).putRankSet(present).putString(hint));
  }

  private void refuse(C client, String reason) {
    registrations.remove(client);
    sender.accept(client, Encoder.of(ServerReply.REFUSED).putString(reason));
  }
}
