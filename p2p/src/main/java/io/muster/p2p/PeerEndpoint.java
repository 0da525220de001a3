package io.muster.p2p;

import io.muster.core.RankFailedException;
import io.muster.core.memory.SharedHeap;
import io.muster.transport.Frame;
import io.muster.transport.Lane;
import io.muster.transport.chunk.ChunkSender;
import java.util.List;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * One peer: routes its frames to the {@link Inbox} or the {@link Outbox}, and keeps both moving.
 */
final class PeerEndpoint {
  private static final int MAX_FRAMES_PER_CYCLE = 16;

  final Inbox inbox;
  final Outbox outbox;

  final int rank;
  private final Lane lane;
  private final Matching matching;
  private final ControlFrameQueue controlFrames;

  /** Why the peer takes no more messages, as what follows "rank N" in a sentence. */
  private @Nullable String lossCause;

  /** Whether the peer also sends no more. One that is closing still sends. */
  private boolean gone;

  /**
   * Whether a receive that {@linkplain Transfer#endsOnLoss ends on a loss} has ended on this one.
   */
  boolean isLossReported;

  /** The place of the peer's loss in the {@linkplain Matching#nextOrder order} of messages. */
  long lossOrder;

  /** Whether this rank has ever posted a send to the peer. */
  private boolean hasSent;

  PeerEndpoint(
      int self,
      int rank,
      Lane lane,
      Matching matching,
      int ranks,
      SharedHeap heap,
      Consumer<Transfer> rematch) {
    this.rank = rank;
    this.lane = lane;
    this.matching = matching;
    controlFrames = new ControlFrameQueue(lane);
    inbox = new Inbox(rank, lane, controlFrames, matching, ranks, rematch);
    outbox = new Outbox(self, lane, controlFrames, ranks, heap);
  }

  void noteSend() {
    hasSent = true;
  }

  void send(Transfer send) {
    if (lossCause == null) {
      outbox.post(send);
      noteSend();
    } else {
      failWithLossCause(send);
    }
  }

  void onFrame(Frame frame) {
    switch (P2pFrameType.of(frame.type())) {
      case EAGER -> inbox.onEager(frame);
      case RTS -> inbox.onRts(frame, false);
      case SOLICITED_RTS -> inbox.onRts(frame, true);
      case TRANSFER -> onTransferFrame(frame);
      case WITHDRAW -> inbox.onWithdraw(frame.sequence(), (int) frame.key());
      case STALLED -> inbox.onStalled();
      case CREDIT -> outbox.onCredit(frame.key(), frame.sequence() != 0);
      case WANT -> outbox.onWant((int) frame.key());
      case CTS -> outbox.onCts(frame.sequence(), frame.key() != 0);
      case DECLINE -> outbox.onDecline(frame.sequence());
      case CLOSING -> refuseSends("has closed its group");
    }
  }

  private void onTransferFrame(Frame frame) {
    if (ChunkSender.isAnswer(frame)) {
      outbox.onTransferFrame(frame);
    } else {
      inbox.onTransferFrame(frame);
    }
  }

  int doWork(boolean mayQueue) {
    if (gone) {
      controlFrames.clear();
      return 0;
    }
    int work = outbox.isIdle() ? 0 : outbox.doWork();
    // Frames that nobody waits for stay in the link, where they cost no copy.
    for (int i = 0; i < MAX_FRAMES_PER_CYCLE && expectsFrames() && lane.poll(mayQueue); i++) {
      work++;
    }
    // What has just come may have cleared a send. The peer should have that before this rank takes
    // time to read.
    work += controlFrames.doWork() + (work > 0 && !outbox.isIdle() ? outbox.doWork() : 0);
    return work + (inbox.isIdle() ? 0 : inbox.doWork());
  }

  private boolean expectsFrames() {
    return matching.awaits(rank) || !inbox.isIdle() || outbox.awaitsReceiver();
  }

  boolean isIdle() {
    return gone || (outbox.isIdle() && inbox.isIdle() && controlFrames.isEmpty());
  }

  /** Tells the peer not to wait for receives that will never be posted. */
  void sendClosing() {
    if (lane.isOpen()) {
      controlFrames.add(P2pFrameType.CLOSING, 0, 0);
    }
  }

  private void refuseSends(String lossCause) {
    this.lossCause = lossCause;
    outbox.forEachPending(this::failWithLossCause);
  }

  /** The peer has gone, and its last frame has been read. */
  void onGone(String lossCause) {
    gone = true;
    refuseSends(lossCause);
    inbox.onSenderGone(this::failWithLossCause);
    close();
  }

  /** Frees what it holds on a device. */
  void close() {
    inbox.close();
    outbox.close();
  }

  boolean hasSent() {
    return hasSent;
  }

  boolean isGone() {
    return gone;
  }

  /** Returns whether a message from before the peer's loss waits with this tag. */
  boolean hasLeftMessage(int tag) {
    return matching.holdsMessageBefore(rank, tag, lossOrder);
  }

  /** Fails a transfer because this peer is lost. */
  void failWithLossCause(Transfer transfer) {
    failWithLossCause(transfer, lossCause);
  }

  void failWithLossCause(Transfer transfer, @Nullable String lossCause) {
    isLossReported |= transfer.endsOnLoss && !hasLeftMessage(transfer.tag);
    transfer.fail(
        new RankFailedException(
            "The %s failed: rank %d %s.".formatted(transfer, rank, lossCause), List.of(rank)));
  }
}
