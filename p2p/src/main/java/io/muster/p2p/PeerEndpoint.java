package io.muster.p2p;

import io.muster.core.RankFailedException;
import io.muster.transport.Frame;
import io.muster.transport.Lane;
import io.muster.transport.device.DeviceSender;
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

  private final int rank;
  private final Lane lane;
  private final Matching matching;
  private final ControlFrameQueue signals;

  /** Why it takes no more messages, as the end of a sentence about it. */
  private @Nullable String lossCause;

  private boolean gone;
  private boolean hasSent;

  PeerEndpoint(
      int self, int rank, Lane lane, Matching matching, int ranks, Consumer<Transfer> rematch) {

    this.rank = rank;
    this.lane = lane;
    this.matching = matching;
    signals = new ControlFrameQueue(lane);
    inbox = new Inbox(rank, lane, signals, matching, ranks, rematch);
    outbox = new Outbox(self, lane, signals, ranks);
  }

  void expectSend() {
    hasSent = true;
  }

  void send(Transfer send) {
    if (lossCause == null) {
      outbox.post(send);
      expectSend();

    } else {
      failForLackOfPeer(send);
    }
  }

  void onFrame(Frame frame) {
    switch (P2pFrameType.of(frame.type())) {
      case EAGER -> inbox.onEager(frame);
      case RTS -> inbox.onAnnounce(frame, false);
      case SOLICITED_RTS -> inbox.onAnnounce(frame, true);
      case CHUNK -> inbox.onChunk(frame);
      case DEVICE -> onFreight(frame);
      case WITHDRAW -> inbox.onWithdraw(frame.sequence(), (int) frame.key());
      case STALLED -> inbox.onStalled();
      case CREDIT -> outbox.onCredit(frame.key());
      case WANT -> outbox.onWant((int) frame.key());
      case CTS -> outbox.onGrant(frame.sequence(), frame.key() != 0);
      case DECLINE -> outbox.onDecline(frame.sequence());
      case CLOSING -> refuseSends("has closed its group");
    }
  }

  private void onFreight(Frame frame) {
    if (DeviceSender.isAnswer(frame)) {
      outbox.onFreight(frame);
    } else {
      inbox.onFreight(frame);
    }
  }

  int doWork(boolean mayStash) {
    if (gone) {
      signals.clear();
      return 0;
    }
    int work = outbox.isIdle() ? 0 : outbox.doWork();
    // Frames that nobody waits for stay in the link, where they cost no copy.
    for (int i = 0; i < MAX_FRAMES_PER_CYCLE && isListening() && lane.poll(mayStash); i++) {
      work++;
    }
    return work + signals.doWork() + (inbox.isIdle() ? 0 : inbox.doWork());
  }

  private boolean isListening() {
    return matching.awaits(rank) || !inbox.isIdle() || outbox.awaitsReceiver();
  }

  boolean isIdle() {
    return gone || (outbox.isIdle() && inbox.isIdle() && signals.isEmpty());
  }

  /** Tells the peer not to wait for receives that will never be posted. */
  void sayClosing() {
    if (lane.isOpen()) {
      signals.add(P2pFrameType.CLOSING, 0, 0);
    }
  }

  private void refuseSends(String lossCause) {
    this.lossCause = lossCause;
    outbox.removeIf(this::failForLackOfPeer);
  }

  /** The peer has gone, and its last frame has been read. */
  void onGone(String lossCause) {
    gone = true;
    refuseSends(lossCause);
    inbox.removeIf(this::failForLackOfPeer);
    matching.dropAnnounced(rank);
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

  /** Fails a transfer with the peer's fate, and returns true. */
  boolean failForLackOfPeer(Transfer transfer) {
    transfer.fail(
        new RankFailedException(
            "The %s failed: rank %d %s.".formatted(transfer, rank, lossCause), List.of(rank)));
    return true;
  }
}
