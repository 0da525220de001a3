package io.muster.p2p;

import io.muster.core.RankFailedException;
import io.muster.core.internal.Ranks;
import io.muster.core.memory.SharedHeap;
import io.muster.transport.Lane;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Predicate;

/** One rank's sends and receives, as a state machine that never blocks. */
public final class P2pEngine {
  private final int self;
  private final SharedHeap heap;

  /** Tells the frames of this engine from those of an earlier one on the same lanes. */
  private final int generation;

  private final Matching matching = new Matching();
  private final StreamWaitQueue streamWaitQueue = new StreamWaitQueue();
  private final ReceiveDeadlines deadlines = new ReceiveDeadlines();

  /** The lost members, oldest first, until a receive that ends on a loss has been told of each. */
  private final List<PeerEndpoint> unreportedLosses = new ArrayList<>();

  /** The new slots that have had no member yet. */
  private final Set<Integer> emptySlots = new TreeSet<>();

  private PeerEndpoint[] peers = new PeerEndpoint[0];

  /**
   * The ranks that have a link, or that a transfer has named. Only these are visited in each cycle.
   * This rank is one, so a receive from any source always shows.
   */
  private final BitSet inUse = new BitSet();

  /**
   * False only if there is surely nothing to do. A collective then pays one branch for this engine.
   */
  private boolean active;

  /**
   * The peer at which the next cycle starts. It rotates, so that a receive from any source starves
   * none.
   */
  private int firstToServe;

  /**
   * Creates an engine for a group that has no slots yet.
   *
   * @param generation the same on all ranks. Frames for an earlier engine are dropped.
   */
  public P2pEngine(int self, int generation, SharedHeap heap) {
    this.heap = heap;
    this.self = self;
    this.generation = generation;
    inUse.set(self);
    firstToServe = self;
  }

  /** Adds slots. Transfers that name one wait for its member, or for {@link #closeEmptySlots}. */
  public void growTo(int size) {
    int before = peers.length;
    if (size > before) {
      matching.growTo(size);
      peers = Arrays.copyOf(peers, size);
      for (int rank = before; rank < size; rank++) {
        peers[rank] = endpoint(rank, Lane.unused(), size);
        emptySlots.add(rank);
      }
    }
  }

  /**
   * Fills a slot that is new, or whose last member has gone. This rank's own lane must lead back to
   * it.
   *
   * @param size the group's size when the two ranks were first members together. Both know that,
   *     and work out their credits from it.
   */
  public void admit(int rank, Lane lane, int size) {
    PeerEndpoint peer = endpoint(rank, lane, size);
    // This comes first, because it gives the lane the generation that sends carry.
    lane.deliverTo(
        frame -> {
          active = true;
          peer.onFrame(frame);
        },
        generation);
    lane.whenLinkOpens(() -> inUse.set(rank));
    if (emptySlots.remove(rank)) {
      peers[rank].outbox.takeBacklog().forEach(peer::send);
    }
    peers[rank] = peer;
    active = true;
  }

  private PeerEndpoint endpoint(int rank, Lane lane, int size) {
    return new PeerEndpoint(
        self, rank, lane, matching, size, heap, receive -> match(receive, true));
  }

  /** Stops waiting for members for the new slots. */
  public void closeEmptySlots() {
    emptySlots.forEach(rank -> onGone(rank, "is not a member"));
    emptySlots.clear();
  }

  /** Starts a send or a receive. */
  public void post(Transfer transfer) {
    active = true;
    if (transfer.peer != Transfer.ANY_SOURCE) {
      inUse.set(transfer.peer);
    }
    if ((transfer.device == null && streamWaitQueue.isEmpty()) || !defer(transfer)) {
      start(transfer);
    }
  }

  /**
   * Starts the timeout of a receive that has one of its own, has been posted, and has not ended.
   */
  public void startTimeout(Transfer receive) {
    deadlines.add(receive);
  }

  /** Fails the receives whose own timeouts have passed, and returns how many. */
  public int expireOwnTimeouts(long nowNs, Function<Transfer, RuntimeException> failure) {
    return deadlines.expire(nowNs, failure);
  }

  /** Returns true if the transfer must first wait for a device, and has been queued for that. */
  private boolean defer(Transfer transfer) {
    if (transfer.isSend) {
      peers[transfer.peer].noteSend();
    }
    // A transfer whose peer is lost must fail now. If it waited, it could meet a replacement.
    return !isPeerLost(transfer) && streamWaitQueue.defer(transfer);
  }

  private boolean isPeerLost(Transfer transfer) {
    return transfer.peer != Transfer.ANY_SOURCE
        && peers[transfer.peer].isGone()
        && (transfer.isSend || matching.peekEnvelope(transfer) == null);
  }

  private void start(Transfer transfer) {
    if (transfer.isSend) {
      peers[transfer.peer].send(transfer);
    } else {
      match(transfer, false);
    }
  }

  private void match(Transfer transfer, boolean rematched) {
    if (transfer.endsOnLoss && reportLoss(transfer)) {
      return;
    }
    Envelope envelope =
        transfer.isProbe() ? matching.peekEnvelope(transfer) : matching.takeEnvelope(transfer);
    if (envelope != null && transfer.isProbe()) {
      transfer.finishProbe(envelope.source(), envelope.count());
      return;
    } else if (envelope != null) {
      envelope.inbox().deliver(envelope, transfer);
      return;
    }
    failIfNoSenderLeft(transfer);
    if (!transfer.isDone()) {
      matching.post(transfer, rematched);
      for (int source = inUse.nextSetBit(0); source >= 0; source = inUse.nextSetBit(source + 1)) {
        if (transfer.accepts(source)) {
          peers[source].inbox.solicitIfAwaited(transfer.tag);
        }
      }
    }
  }

  /**
   * Fails a receive with an earlier loss, if there is one to report. That comes after the lost
   * member's own messages, and before any other's, so also before those of its replacement.
   */
  private boolean reportLoss(Transfer receive) {
    unreportedLosses.removeIf(lost -> lost.isLossReported);
    for (PeerEndpoint lost : unreportedLosses) {
      if (!lost.hasLeftMessage(receive.tag)) {
        lost.failWithLossCause(receive);
        return true;
      }
    }
    return false;
  }

  /**
   * Moves a few frames, and returns how many.
   *
   * @param mayQueue whether to copy collective frames out of the way
   */
  public int doWork(boolean mayQueue) {
    if (!active) {
      return 0;
    }
    int work = streamWaitQueue.isEmpty() ? 0 : streamWaitQueue.release(this::start);
    boolean idle = streamWaitQueue.isEmpty();
    int count = inUse.cardinality();
    for (int i = 0, rank = firstToServe; i < count; i++, rank = next(rank)) {
      PeerEndpoint peer = peers[rank];
      if (matching.awaits(rank) || !peer.isIdle()) {
        work += peer.doWork(mayQueue);
        idle &= peer.isIdle();
      }
    }
    if (work > 0) {
      firstToServe = next(firstToServe);
    }
    for (int rank = inUse.nextSetBit(0); idle && rank >= 0; rank = inUse.nextSetBit(rank + 1)) {
      idle = !matching.awaits(rank);
    }
    active = !idle;
    return work;
  }

  private int next(int rank) {
    int next = inUse.nextSetBit(rank + 1);
    return next >= 0 ? next : inUse.nextSetBit(0);
  }

  /** Returns whether nothing is left to do until a transfer is posted or a frame delivered. */
  public boolean isIdle() {
    return !active;
  }

  /** Returns whether a transfer may be waiting for a device. */
  public boolean usesDevice() {
    boolean any = !streamWaitQueue.isEmpty();
    for (int rank = inUse.nextSetBit(0); active && rank >= 0; rank = inUse.nextSetBit(rank + 1)) {
      any |= peers[rank].inbox.usesDevice() || peers[rank].outbox.usesDevice();
    }
    return any;
  }

  /** Returns whether a message has come that no receive has taken. */
  public boolean holdsMessages() {
    return matching.holdsMessages();
  }

  /** Returns whether a message has come from this rank that no receive has taken. */
  public boolean holdsMessagesFrom(int rank) {
    return matching.holdsMessagesFrom(rank);
  }

  /** Returns the transfers that have not ended. It visits them all, so call it sparingly. */
  public List<Transfer> pending() {
    List<Transfer> pending = new ArrayList<>();
    if (active) {
      forEachPending(pending::add);
    }
    return pending;
  }

  /** Fails the transfers that are past the group's timeout. It visits them all. */
  public void expire(long nowNs, long timeoutNs, Function<Transfer, RuntimeException> failure) {
    if (active) {
      failIf(transfer -> transfer.limitedWaitNs(nowNs) >= timeoutNs, failure);
    }
  }

  /** Fails the transfers that have not ended. */
  public void failPending(Function<Transfer, RuntimeException> failure) {
    active = true;
    failIf(_ -> true, failure);
  }

  /** Returns the ranks that could end a transfer. */
  public List<Integer> awaitedBy(Transfer transfer) {
    return transfer.peer != Transfer.ANY_SOURCE
        ? List.of(transfer.peer)
        : Ranks.where(peers.length, rank -> rank != self && !peers[rank].isGone());
  }

  /**
   * Fails what depends on a member that has just been lost. Its last frame must have been read.
   *
   * @param lossCause what follows "rank N" in a sentence about it
   */
  public void onLost(int rank, String lossCause) {
    PeerEndpoint lost = peers[rank];
    if (!matching.holdsMessagesFrom(rank)) {
      // One report serves for a slot's losses with no message between them, which bounds the list.
      unreportedLosses.removeIf(earlier -> earlier.rank == rank);
    }
    lost.lossOrder = matching.nextOrder();
    unreportedLosses.add(lost);
    matching.forEachPending(
        receive -> {
          if (receive.endsOnLoss) {
            lost.failWithLossCause(receive, lossCause);
          }
        });
    onGone(rank, lossCause);
  }

  /**
   * Fails what depends on a slot that is empty, like {@link #onLost}, but without reporting a loss.
   */
  public void onGone(int rank, String lossCause) {
    peers[rank].onGone(lossCause);
    matching.forEachPending(this::failIfNoSenderLeft);
    streamWaitQueue.forEachPending(
        transfer -> {
          if (transfer.peer == rank && isPeerLost(transfer)) {
            peers[rank].failWithLossCause(transfer);
          }
        });
  }

  private void failIfNoSenderLeft(Transfer receive) {
    if (receive.peer == Transfer.ANY_SOURCE && !anyoneMaySend()) {
      receive.fail(
          new RankFailedException(
              "The " + receive + " failed: every other rank has gone.",
              Ranks.where(peers.length, rank -> rank != self)));
    } else if (receive.peer != Transfer.ANY_SOURCE && peers[receive.peer].isGone()) {
      peers[receive.peer].failWithLossCause(receive);
    }
  }

  private boolean anyoneMaySend() {
    for (int rank = 0; rank < peers.length; rank++) {
      if (rank != self && !peers[rank].isGone()) {
        return true;
      }
    }
    // Only this rank is left, and it may still have written to itself.
    return peers.length == 1 || peers[self].hasSent();
  }

  /** Fails the receives and tells the peers so. Sends go on. */
  public void stopReceiving(Function<Transfer, RuntimeException> failure) {
    active = true;
    // This comes first, so that a message that is under way fails at its sender, and is not merely
    // declined.
    for (PeerEndpoint peer : peers) {
      peer.sendClosing();
    }
    failIf(transfer -> !transfer.isSend, failure);
  }

  /** Fails every transfer, and frees what it holds on devices. */
  public void close(Function<Transfer, RuntimeException> failure) {
    failIf(_ -> true, failure);
    for (PeerEndpoint peer : peers) {
      peer.close();
    }
  }

  private void failIf(Predicate<Transfer> test, Function<Transfer, RuntimeException> failure) {
    forEachPending(
        transfer -> {
          if (test.test(transfer)) {
            transfer.fail(failure.apply(transfer));
          }
        });
  }

  /** Visits every transfer that has not ended. Those that the action fails are forgotten. */
  private void forEachPending(Consumer<Transfer> action) {
    streamWaitQueue.forEachPending(action);
    matching.forEachPending(action);
    for (int rank = inUse.nextSetBit(0); rank >= 0; rank = inUse.nextSetBit(rank + 1)) {
      peers[rank].inbox.forEachPending(action);
      peers[rank].outbox.forEachPending(action);
    }
  }
}
