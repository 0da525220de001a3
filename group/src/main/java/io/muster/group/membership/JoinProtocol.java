package io.muster.group.membership;

import io.muster.core.OperationTimeoutException;
import io.muster.core.RendezvousException;
import io.muster.core.internal.Durations;
import io.muster.core.internal.Operation;
import io.muster.core.internal.Ranks;
import io.muster.elastic.Agreement;
import io.muster.elastic.Decision;
import io.muster.elastic.JoinClient;
import io.muster.elastic.MessageType;
import io.muster.group.peers.PeerLinks;
import io.muster.transport.Network;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * How this rank gets into a group: it asks the members to admit it, and it holds the program's
 * {@code connect()} and {@code join()} until they can return.
 *
 * <p>A <em>founder</em> starts with the group, or is a newcomer to an extension; its connect waits
 * until it can reach every member. A <em>joiner</em>'s connect waits only until it has found the
 * group, and its {@code join()} until it is admitted. With automatic joining, the rendezvous
 * decides which of the two this rank is.
 */
public final class JoinProtocol {
  private final Network network;
  private final JoinClient client;
  private final int wantedRank;
  private final EntryMode entry;
  private final long timeoutNs;
  private final Consumer<String> warnings;
  private final Operation<Boolean> connecting = new Operation<>() {};
  private @Nullable Operation<List<Integer>> joining;
  private long joiningSinceNs;

  /** Set if the rendezvous has refused this process. */
  private @Nullable RendezvousException refusal;

  /** The ranks that were admitted together with this one. It is null until this one is in. */
  private @Nullable List<Integer> admittedWith;

  /** Whether the members have said that another process has the slot. */
  private boolean foundSlotTaken;

  public JoinProtocol(
      Network network,
      JoinClient client,
      int wantedRank,
      EntryMode entry,
      long timeoutNs,
      Consumer<String> warnings) {
    this.network = network;
    this.client = client;
    this.wantedRank = wantedRank;
    this.entry = entry;
    this.warnings = warnings;
    this.timeoutNs = timeoutNs;
  }

  /** Returns the operation that {@code connect()} waits for. */
  public Operation<Boolean> connecting() {
    return connecting;
  }

  /** Takes the members of the running group, as the rendezvous knows them. */
  public void onDirectory(List<PeerAddress> members) {
    client.onDirectory(members);
    if (entry != EntryMode.FOUNDER && admittedWith == null && !connecting.isDone()) {
      connecting.succeed(true);
    }
  }

  /** Notes that the rendezvous has refused this process for good. */
  public void onRefused(RendezvousException reason) {
    refusal = reason;
    fail(_ -> reason);
  }

  /** Returns the operation that {@code join()} waits for, which gives the admitted ranks. */
  public Operation<List<Integer>> join(long nowNs) {
    Operation<List<Integer>> operation = joining != null ? joining : new Operation<>() {};
    if (admittedWith != null) {
      operation.succeed(admittedWith);
    } else if (refusal != null) {
      operation.fail(refusal);
    } else if (joining == null) {
      joining = operation;
      joiningSinceNs = nowNs;
      client.setWaiting(true);
    }
    return operation;
  }

  /** Takes a message from a member. Returns the decision that admits this rank, if it is that. */
  public @Nullable Decision onMessage(long peer, MessageType type, Decoder message) {
    if (type == MessageType.WELCOME) {
      Decision decision = Decision.decode(message, _ -> null);
      int rank = decision.membership().rankOf(network.self().incarnation());
      return decision.admitted().contains(rank) ? decision : null;
    }
    if (type == MessageType.AGREEMENT) {
      // Only members are asked to vote, so this rank has missed the decision that admitted it.
      network.send(peer, Agreement.requestForWelcome());
    } else if (type == MessageType.JOIN_REFUSED && entry == EntryMode.AUTO) {
      // A scheduler may start a replacement while the process that it replaces is still stopping.
      if (!foundSlotTaken) {
        warnings.accept(
            "Another process still has rank "
                + wantedRank
                + ". This one waits for the slot to be free.");
      }
      foundSlotTaken = true;
    } else if (type == MessageType.JOIN_REFUSED) {
      String text =
          "Rank "
              + wantedRank
              + " is a duplicate: another process has that slot. Join without a rank to be given a"
              + " free one.";
      fail(_ -> new RendezvousException(text));
    }
    return null;
  }

  /** Repeats the requests to join, and times {@code join()} out. */
  public void tick(long nowNs) {
    if (joining != null && nowNs - joiningSinceNs >= timeoutNs) {
      String text =
          "join() timed out after "
              + Durations.format(timeoutNs)
              + (foundSlotTaken
                  ? ". Another process has this rank: give each its own RANK."
                  : ". The members must call admitWaiting() or recoverRanks(..).");
      fail(_ -> new OperationTimeoutException(text, List.of()));
    }
    client.tick(nowNs);
    if (joining != null && entry == EntryMode.AUTO && client.hasLostGroup()) {
      fail(
          _ ->
              new RendezvousException(
                  "join() failed: the group has ended, or none of its members can be reached. Start"
                      + " this process again, and it will join or found one."));
    }
  }

  /** Notes that this rank is in. Returns false if the program had stopped waiting for that. */
  public boolean onEntered(List<Integer> admitted) {
    admittedWith = admitted;
    if (joining == null) {
      return !connecting.isDone() || entry == EntryMode.FOUNDER;
    }
    joining.succeed(admitted);
    joining = null;
    return true;
  }

  /**
   * Ends a founder's connect once it can reach all members, or clearly cannot. Returns whether this
   * call has ended it.
   */
  public boolean tryFinishConnecting(PeerLinks links, boolean outOfTime) {
    if (connecting.isDone()) {
      return false;
    }
    try {
      List<Integer> unready = links.unreadyRanks();
      if (unready.isEmpty()) {
        connecting.succeed(true);
      } else if (outOfTime) {
        throw new RendezvousException(
            "Rank %d met %s at the rendezvous, but could not connect. Check that they are alive, and that MUSTER_BIND_ADDRESS is reachable."
                .formatted(wantedRank, Ranks.name(unready)));
      }
    } catch (RendezvousException e) {
      connecting.fail(e);
    }
    return connecting.isDone();
  }

  /** Fails the {@code connect()} and the {@code join()}, if they are waiting. */
  public void fail(Function<Object, RuntimeException> failure) {
    if (!connecting.isDone()) {
      connecting.fail(failure.apply("connect()"));
    }
    if (joining != null) {
      joining.fail(failure.apply("join()"));
      joining = null;
      client.setWaiting(false);
    }
  }
}
