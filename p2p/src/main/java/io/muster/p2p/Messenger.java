package io.muster.p2p;

import io.muster.core.OperationTimeoutException;
import io.muster.core.RankFailedException;
import io.muster.core.internal.Durations;
import io.muster.core.internal.Ranks;
import io.muster.transport.Port;
import java.util.List;
import java.util.function.Function;
import java.util.function.Predicate;

/** One rank's sends and receives, as a state machine that never blocks. */
public final class Messenger {
  private final int self;
  private final long timeoutNs;
  private final Matching matching;
  private final Correspondent[] peers;

  /**
   * False only if there is surely nothing to do, so that collectives pay one branch for all this.
   */
  private boolean active;

  /** Where the next cycle starts. It goes round, so that no source starves a receive from any. */
  private int first;

  /** Creates a messenger. The port at {@code self} must lead back to this rank. */
  public Messenger(List<Port> ports, int self, int group, long timeoutNs) {
    this.self = self;
    this.timeoutNs = timeoutNs;
    matching = new Matching(ports.size());
    peers = new Correspondent[ports.size()];
    for (int rank = 0; rank < peers.length; rank++) {
      Correspondent peer =
          new Correspondent(
              self,
              rank,
              ports.get(rank),
              matching,
              group,
              Slots.perSender(peers.length),
              receive -> match(receive, true));
      peers[rank] = peer;
      ports
          .get(rank)
          .deliverTo(
              frame -> {
                active = true;
                peer.onFrame(frame);
              });
    }
  }

  /** Starts a send or a receive. */
  public void post(Transfer transfer) {
    active = true;
    if (transfer.isSend) {
      peers[transfer.peer].send(transfer);
    } else {
      match(transfer, false);
    }
  }

  private void match(Transfer transfer, boolean again) {
    Envelope envelope = matching.takeEnvelope(transfer);
    if (envelope != null) {
      peers[envelope.source()].inbox.deliver(envelope, transfer);
    } else if (!failIfHopeless(transfer)) {
      matching.await(transfer, again);
      for (int source = 0; source < peers.length; source++) {
        if (transfer.accepts(source)) {
          peers[source].inbox.askIfAwaited(transfer.tag);
        }
      }
    }
  }

  /**
   * Moves a few frames, and returns how many.
   *
   * @param mayStash whether to copy collective frames out of the way
   */
  public int doWork(boolean mayStash) {
    if (!active) {
      return 0;
    }
    int work = 0;
    boolean idle = true;
    for (int i = 0, rank = first; i < peers.length; i++, rank = next(rank)) {
      work += peers[rank].doWork(mayStash);
      idle &= peers[rank].isIdle();
    }
    if (work > 0) {
      first = next(first);
    }
    active = !idle || !matching.isIdle();
    return work;
  }

  private int next(int rank) {
    return rank + 1 == peers.length ? 0 : rank + 1;
  }

  /** Returns whether nothing is left to do until a transfer is posted or a frame delivered. */
  public boolean isIdle() {
    return !active;
  }

  /** Fails the transfers that have waited too long. It visits them all, so call it sparingly. */
  public void expire(long nowNs) {
    if (active) {
      removeIf(transfer -> transfer.isOverdue(nowNs, timeoutNs) && timeOut(transfer));
    }
  }

  private boolean timeOut(Transfer transfer) {
    transfer.fail(
        new OperationTimeoutException(
            "The %s timed out after %s. Check that the other side %s with this tag, or raise MUSTER_TIMEOUT."
                .formatted(
                    transfer, Durations.format(timeoutNs), transfer.isSend ? "receives" : "sends"),
            awaitedBy(transfer)));
    return true;
  }

  /** Returns the ranks that could end a transfer. */
  public List<Integer> awaitedBy(Transfer transfer) {
    return transfer.peer != Transfer.ANY_SOURCE
        ? List.of(transfer.peer)
        : Ranks.where(peers.length, rank -> rank != self && !peers[rank].isGone());
  }

  /**
   * Fails what depends on a peer that has gone. Its last frame must have been read.
   *
   * @param fate the end of a sentence about it
   */
  public void onGone(int rank, String fate) {
    peers[rank].onGone(fate);
    matching.removeIf(this::failIfHopeless);
  }

  private boolean failIfHopeless(Transfer receive) {
    if (receive.peer != Transfer.ANY_SOURCE) {
      return peers[receive.peer].isGone() && peers[receive.peer].failForLackOfPeer(receive);
    }
    for (int rank = 0; rank < peers.length; rank++) {
      if (rank != self && !peers[rank].isGone()) {
        return false;
      }
    }
    // Only this rank is left, and it may still have written to itself.
    if (peers.length == 1 || peers[self].hasSent()) {
      return false;
    }
    receive.fail(
        new RankFailedException(
            "The " + receive + " failed: every other rank has gone.",
            Ranks.where(peers.length, rank -> rank != self)));
    return true;
  }

  /** Fails the receives and tells the peers so. Sends go on. */
  public void stopReceiving(Function<Transfer, RuntimeException> failure) {
    active = true;
    removeIf(transfer -> !transfer.isSend && fail(transfer, failure));
    for (Correspondent peer : peers) {
      peer.sayClosing();
    }
  }

  /** Fails every transfer. */
  public void failAll(Function<Transfer, RuntimeException> failure) {
    removeIf(transfer -> fail(transfer, failure));
  }

  private static boolean fail(Transfer transfer, Function<Transfer, RuntimeException> failure) {
    transfer.fail(failure.apply(transfer));
    return true;
  }

  private void removeIf(Predicate<Transfer> failed) {
    matching.removeIf(failed);
    for (Correspondent peer : peers) {
      peer.inbox.removeIf(failed);
      peer.outbox.removeIf(failed);
    }
  }
}
