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
  private static final Duration HANDOVER = Duration.ofSeconds(2);

  private static final String WRONG_SECRET =
      " A process with another MUSTER_SECRET was turned away.";

  private final EventLoop loop;
  private final Map<Connection, Registration> claims = new LinkedHashMap<>();
  private final Map<Connection, Registration> contested = new LinkedHashMap<>();
  private String remark = "";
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

  void onClaim(Connection claimant, Registration claim) {
    if (claim.role() != Registration.Role.FOUNDER) {
      contested.remove(claimant);
      claimant.send(waiting(List.of(), ""));
      if (claim.equals(claims.put(claimant, claim))) {
        return; // It only asks whether this server lives.
      }
    } else if (isHeld(claim.rank())) {
      contested.put(claimant, claim);
      claimant.send(waiting(List.of(), " Another process holds rank " + claim.rank() + "."));
      loop.schedule(HANDOVER, () -> refuseIfStillContested(claimant));
    } else {
      addFounder(claimant, claim);
    }
    announce();
  }

  void onWrongSecret() {
    if (!remark.equals(WRONG_SECRET)) {
      remark = WRONG_SECRET;
      announce();
    }
  }

  void onLeft(Connection claimant) {
    contested.remove(claimant);
    if (claims.remove(claimant) == null) {
      return;
    }
    for (Connection next : List.copyOf(contested.keySet())) {
      Registration claim = requireNonNull(contested.get(next));
      if (!isHeld(claim.rank())) {
        contested.remove(next);
        addFounder(next, claim);
      }
    }
    announce();
  }

  private Map<Connection, Registration> withRole(Registration.Role role) {
    Map<Connection, Registration> some = new LinkedHashMap<>(claims);
    some.values().removeIf(claim -> claim.role() != role);
    return some;
  }

  private boolean isHeld(int rank) {
    return claims.values().stream()
        .anyMatch(claim -> claim.role() != Registration.Role.JOINER && claim.rank() == rank);
  }

  private void refuseIfStillContested(Connection claimant) {
    Registration claim = contested.remove(claimant);
    if (claim != null) {
      refuse(
          claimant,
          "rank %d is a duplicate: another process already holds it. Give each process its own RANK, and each job its own rendezvous."
              .formatted(claim.rank()));
      remark = " A second process claimed rank " + claim.rank() + " and was refused.";
      announce();
    }
  }

  private void addFounder(Connection claimant, Registration claim) {
    Map<Connection, Registration> founders = withRole(Registration.Role.FOUNDER);
    if (founders.isEmpty()) {
      remark = "";
    }
    Registration other =
        founders.values().stream().filter(each -> disagree(each, claim)).findFirst().orElse(null);
    founders.put(claimant, claim);
    claims.put(claimant, claim);
    if (other != null) {
      // There is no telling who is right, so nobody is left waiting.
      String reason =
          "rank %d gives the size as %d, but rank %d gives it as %d. Set the same WORLD_SIZE on every rank."
              .formatted(claim.rank(), claim.size(), other.rank(), other.size());
      founders.keySet().forEach(each -> refuse(each, reason));
      return;
    }
    founders.values().removeIf(each -> each.size() != claim.size());
    if (founders.size() == claim.size()) {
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
        (founder, claim) -> {
          claims.put(founder, claim.asMember());
          founder.send(message);
        });
  }

  /** Tells those who wait how things stand. */
  private void announce() {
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
                  .filter(claim -> claim.size() == own.size())
                  .map(Registration::rank)
                  .toList();
          founder.send(waiting(present, remark + otherSizes(own)));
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
    for (Registration other : claims.values()) {
      if (other.role() != Registration.Role.JOINER && other.size() != own.size()) {
        return " Rank %d gives the size as %d, not %d: set the same WORLD_SIZE on every rank, or have the smaller group call extendTo."
            .formatted(other.rank(), other.size(), own.size());
      }
    }
    return hasMembers
        ? " A group is already running here; to replace one of its ranks, set MUSTER_JOINING=1."
        : "";
  }

  private static Encoder waiting(List<Integer> ranks, String remark) {
    return Encoder.of(ServerReply.WAITING).putRanks(ranks).putString(remark);
  }

  private void refuse(Connection claimant, String reason) {
    claims.remove(claimant);
    claimant.send(Encoder.of(ServerReply.REFUSED).putString(reason));
  }
}
