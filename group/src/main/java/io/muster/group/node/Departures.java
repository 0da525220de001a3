package io.muster.group.node;

import static java.util.Objects.requireNonNull;

import io.muster.elastic.Health;
import io.muster.elastic.Roster;
import io.muster.elastic.Topic;
import io.muster.transport.Contact;
import io.muster.transport.Network;
import io.muster.transport.wire.Encoder;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * Leaving in good order, on both sides. A rank that leaves stays a voter until every peer has read
 * its frames and is past its last collective: it may be the only one that can show that this one
 * stands.
 */
final class Departures {
  private final Network network;
  private final Links links;
  private final long retryNs;

  /** The members that are leaving, each with the last collective it finished. */
  private final Map<Contact, Long> leavers = new LinkedHashMap<>();

  /** The members that no longer need this rank. */
  private final Set<Long> passed = new HashSet<>();

  private boolean announced;
  private long announcedNs;

  Departures(Network network, Links links, long retryNs) {
    this.network = network;
    this.links = links;
    this.retryNs = retryNs;
  }

  void onLeaving(Contact member, long lastFinished) {
    links.onEnding(member, "has closed its group");
    leavers.put(member, lastFinished);
  }

  void onPassed(Contact member) {
    passed.add(member.incarnation());
  }

  boolean isIdle() {
    return leavers.isEmpty();
  }

  /** Lets go of the leavers whose last collective is before {@code sequence}. */
  void release(long sequence) {
    if (leavers.isEmpty()) {
      return;
    }
    for (Contact leaver : List.copyOf(leavers.keySet())) {
      if (requireNonNull(leavers.get(leaver)) < sequence && links.isRetired(leaver)) {
        leavers.remove(leaver);
        network.send(leaver.incarnation(), Encoder.of(Topic.PASSED));
      }
    }
  }

  /**
   * Tells the members that this rank is leaving. Returns whether none that can hear still needs it.
   */
  boolean linger(Roster roster, Health health, long lastFinished, long nowNs) {
    List<Contact> needy =
        roster.members().values().stream()
            .filter(
                member ->
                    member.incarnation() != network.self().incarnation()
                        && health.isUsable(member)
                        && !passed.contains(member.incarnation()))
            .toList();
    if (!announced || nowNs - announcedNs >= retryNs) {
      announced = true;
      announcedNs = nowNs;
      needy.forEach(
          member ->
              network.send(member.incarnation(), Encoder.of(Topic.LEAVING).putLong(lastFinished)));
    }
    return needy.isEmpty();
  }
}
