package io.muster.store.cluster;

import io.muster.core.internal.Log;
import io.muster.store.index.IndexRequest;
import io.muster.store.net.Concurrently;
import io.muster.store.net.ConnectionPools;
import io.muster.store.net.Timeouts;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.io.IOException;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.LongSupplier;
import java.util.stream.Stream;

/** Forms a new view when members have gone, have stalled or want to join. Runs on one thread. */
final class ViewChanger implements Runnable {
  private final IndexMembership membership;
  private final Heartbeats heartbeats;
  private final IndexReplica replica;
  private final ConnectionPools pools;
  private final LongSupplier clock;

  /** The nodes that have asked to join since the last run. */
  private final Set<IndexMember> joiners = ConcurrentHashMap.newKeySet();

  ViewChanger(
      IndexMembership membership,
      Heartbeats heartbeats,
      IndexReplica replica,
      ConnectionPools pools,
      LongSupplier clock) {
    this.membership = membership;
    this.heartbeats = heartbeats;
    this.replica = replica;
    this.pools = pools;
    this.clock = clock;
  }

  void onJoinRequest(IndexMember joiner) {
    if (membership.viewIfLeading() != null) {
      joiners.add(joiner);
    }
  }

  @Override
  public void run() {
    if (membership.shouldPropose()) {
      attempt(membership.presentPeers());
    }
    for (IndexMember joiner : List.copyOf(joiners)) {
      joiners.remove(joiner);
      IndexView view = membership.view();
      // Commands wait during the copy, so it is not begun for a node that cannot be reached.
      if (!view.contains(joiner.id())
          && view.hasRoomFor(joiner)
          && heartbeats.exchange(List.of(joiner)).present().size() == 2) {
        var _ = replica.locked(_ -> replica.copyTo(joiner) && admit(joiner));
      }
    }
  }

  private boolean admit(IndexMember joiner) {
    return attempt(
        Stream.concat(membership.presentPeers().stream(), Stream.of(joiner)).distinct().toList());
  }

  /** Tries to form a view of this member and these peers. Returns whether it has. */
  private boolean attempt(List<IndexMember> peers) {
    IndexQuorum quorum = heartbeats.exchange(peers);
    if (quorum.present().size() <= peers.size()) {
      return false;
    }
    IndexQuorum.Verdict verdict = quorum.verdictOnNewView();
    if (verdict == IndexQuorum.Verdict.START_OVER) {
      membership.end();
    }
    if (verdict != IndexQuorum.Verdict.PROCEED) {
      return false;
    }
    ViewProposal proposal = quorum.proposal();
    long startNs = clock.getAsLong();
    List<MemberStatus> others = quorum.present().subList(1, quorum.present().size());
    boolean formed =
        membership.accept(proposal, quorum.present().getFirst().revision(), quorum.dead())
            && !Concurrently.map(others, status -> isAcceptedBy(status, proposal, quorum.dead()))
                .contains(false)
            && membership.form(proposal, startNs);
    if (formed) {
      Log.debug("The store's index is kept by " + proposal.view().members());
      var _ = heartbeats.exchange(peers); // Tells them, and gets their leases.
    }
    return formed;
  }

  private boolean isAcceptedBy(MemberStatus member, ViewProposal proposal, List<Long> dead) {
    Encoder request = Encoder.of(IndexRequest.ACCEPT).putLong(member.self().id());
    proposal.encode(request);
    request.putLong(member.revision()).putLongs(dead);
    try {
      return pools
          .to(member.self().address())
          .call(Timeouts.PROBE, connection -> connection.request(request))
          .getBoolean();
    } catch (IOException e) {
      return false;
    }
  }

  Encoder onAccept(Decoder in) {
    return new Encoder()
        .putBoolean(
            in.getLong() == membership.self().id()
                && membership.accept(ViewProposal.decode(in), in.getLong(), in.getLongs()));
  }
}
