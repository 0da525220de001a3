package io.muster.p2p;

import io.muster.core.MusterException;
import io.muster.core.memory.SharedHeap;
import io.muster.transport.Frame;
import io.muster.transport.Lane;
import io.muster.transport.chunk.ChunkSender;
import io.muster.transport.chunk.TransferOptions;
import java.util.ArrayDeque;
import java.util.Collection;
import java.util.HashSet;
import java.util.Iterator;
import java.util.List;
import java.util.Set;
import java.util.function.Consumer;
import org.agrona.collections.Int2ObjectHashMap;

/**
 * The sending half of the protocol with one peer. A send is in one place at a time: in the backlog
 * until it has credit and room, then, if it is not eager, waiting for its CTS, and then streaming.
 */
final class Outbox {
  /** The longest message that is sent whole, without an RTS. It must fit one frame. */
  static final int MAX_EAGER_BYTES = Frame.MAX_PAYLOAD_BYTES;

  private static final int MAX_FRAMES_PER_CYCLE = 16;

  private final int self;
  private final Lane lane;
  private final ControlFrameQueue controlFrames;

  private final Backlog backlog = new Backlog();

  /** By message id, the sends whose RTS is unanswered. */
  private final Int2ObjectHashMap<Transfer> awaitingCts = new Int2ObjectHashMap<>();

  /** The sends that have had their CTS. Only the first is moving. */
  private final ArrayDeque<Transfer> streaming = new ArrayDeque<>();

  /** The tags that the receiver has solicited. */
  private Set<Integer> wantedTags = new HashSet<>();

  /** The wanted tags that have had a send in the backlog, in order. Some may no longer. */
  private final ArrayDeque<Integer> answerable = new ArrayDeque<>();

  private final CurrentMessage current;
  private final ChunkSender sender;
  private long credits;
  private int lastId;

  /** Whether the receiver has been told that the credits have run out. */
  private boolean stalled;

  Outbox(int self, Lane lane, ControlFrameQueue controlFrames, int ranks, SharedHeap heap) {
    this.self = self;
    this.lane = lane;
    this.controlFrames = controlFrames;
    credits = Credits.perSender(ranks);
    current = new CurrentMessage(lane);
    sender = new ChunkSender(current, TransferOptions.ofMessages(ranks), heap);
  }

  void post(Transfer send) {
    if (!backlog.isEmpty() || !begin(send)) {
      if (backlog.peek(send.tag) == null
          && !wantedTags.isEmpty()
          && wantedTags.contains(send.tag)) {
        answerable.add(send.tag);
      }
      backlog.add(send);
    }
  }

  /** Removes and returns the sends that have not begun. */
  List<Transfer> takeBacklog() {
    return backlog.takeAll();
  }

  boolean isIdle() {
    return backlog.isEmpty() && awaitingCts.isEmpty() && streaming.isEmpty();
  }

  /** Returns whether only a frame from the receiver can move some send on. */
  boolean awaitsReceiver() {
    return (stalled && !backlog.isEmpty()) || !awaitingCts.isEmpty() || sender.awaitsReceiver();
  }

  boolean usesDevice() {
    return sender.usesDevice();
  }

  int doWork() {
    int work = 0;
    while (work < MAX_FRAMES_PER_CYCLE && sendNext()) {
      work++;
    }
    if (stalled) {
      work += sendSolicitedRts();
    }
    return work + stream();
  }

  private boolean sendNext() {
    Transfer send = backlog.peek();
    if (send == null || !begin(send)) {
      return false;
    }
    backlog.remove(send.tag);
    return true;
  }

  /** Sends an eager message or an RTS, or returns false if it must wait for credit or room. */
  private boolean begin(Transfer send) {
    boolean eager = send.totalBytes <= MAX_EAGER_BYTES;
    int cost = Credits.of(eager ? (int) send.totalBytes : 0);
    if (cost > credits) {
      if (!stalled) {
        stalled = true;
        controlFrames.add(P2pFrameType.STALLED, 0, 0);
      }
      return false;
    }
    if (!(eager ? sendEager(send) : sendRts(send, P2pFrameType.RTS))) {
      return false;
    }
    credits -= send.failure() == null ? cost : 0;
    return true;
  }

  private boolean sendEager(Transfer send) {
    Frame frame =
        lane.claimPushed(P2pFrameType.EAGER.ordinal(), (int) send.totalBytes, 0, send.tag);
    if (frame != null && send.read(frame)) {
      frame.detail(send.dtype.ordinal());
      lane.commit();
      send.finish(self);
    }
    return frame != null;
  }

  private boolean sendRts(Transfer send, P2pFrameType type) {
    int id = lastId % Integer.MAX_VALUE + 1; // Never zero, which is the id of eager messages.
    Frame frame = lane.claimPushed(type.ordinal(), Long.BYTES, id, send.tag);
    if (frame == null) {
      return false;
    }
    frame.detail(send.dtype.ordinal());
    frame.number(send.count());
    lane.commit();
    lastId = id;
    send.id = id;
    awaitingCts.put(send.id, send);
    return true;
  }

  /**
   * Lets the first message of each wanted tag overtake the others, which keeps every tag in order.
   */
  private int sendSolicitedRts() {
    int work = 0;
    for (; !answerable.isEmpty(); answerable.remove()) {
      int tag = answerable.element();
      Transfer send = backlog.peek(tag);
      if (send != null && wantedTags.contains(tag)) {
        if (!sendRts(send, P2pFrameType.SOLICITED_RTS)) {
          break;
        }
        wantedTags.remove(tag);
        backlog.remove(tag);
        work++;
      }
    }
    return work;
  }

  private int stream() {
    Transfer send = streaming.peek();
    // The last message may yet have to be withdrawn.
    if (send == null || (current.transfer == null && !controlFrames.isEmpty())) {
      return 0;
    }
    int work = 1;
    try {
      if (current.transfer == null) {
        current.transfer = send;
        sender.extents.set(send.memory(), 0, send.totalBytes);
        sender.begin(!send.isBlocking, send.isToDevice);
      }
      work = sender.doWork(Long.MAX_VALUE);
    } catch (IllegalStateException | MusterException e) {
      send.failOn(e);
    }
    dropIfEnded(send);
    return work;
  }

  /** Takes the receiver's answer, unless its message has ended. */
  void onTransferFrame(Frame frame) {
    Transfer send = current.transfer;
    if (send != null && send.id == frame.sequence()) {
      try {
        sender.onFrame(frame);
      } catch (IllegalStateException | MusterException e) {
        send.failOn(e);
      }
      dropIfEnded(send);
    }
  }

  private void dropIfEnded(Transfer send) {
    if (sender.isDone() && !send.isDone()) {
      send.finishWhole(self);
    }
    if (send.isDone()) {
      withdrawIfFailed(streaming.remove());
      forgetIfEnded();
    }
  }

  private void forgetIfEnded() {
    if (current.transfer != null && current.transfer.isDone()) {
      current.transfer = null;
      sender.end();
    }
  }

  void onCredit(long cost, boolean cancelsWants) {
    credits += cost;
    stalled = false;
    if (cancelsWants && !wantedTags.isEmpty()) {
      wantedTags = new HashSet<>(); // Clearing it would take as long as it has ever been large.
      answerable.clear();
    }
  }

  void onWant(int tag) {
    wantedTags.add(tag);
    if (backlog.peek(tag) != null) {
      answerable.add(tag);
    }
  }

  /** The receiver is ready for a message, which may have been withdrawn meanwhile. */
  void onCts(int id, boolean toDevice) {
    Transfer send = awaitingCts.remove(id);
    if (send != null) {
      send.isToDevice = toDevice;
      streaming.add(send);
    }
  }

  /** The receiver has no use for a message, or for the rest of it. */
  void onDecline(int id) {
    Transfer send = awaitingCts.remove(id);
    for (Iterator<Transfer> each = streaming.iterator(); send == null && each.hasNext(); ) {
      Transfer next = each.next();
      if (next.id == id) {
        send = next;
        each.remove();
      }
    }
    if (send != null) {
      var _ = send.device == null || send.device.awaitIdle();
      send.finish(self);
      forgetIfEnded();
    }
  }

  /** Frees what it holds on a device. */
  void close() {
    sender.close();
  }

  /**
   * Visits the sends. The action may fail them, and those that have had an RTS are then withdrawn.
   */
  void forEachPending(Consumer<Transfer> action) {
    for (Transfer send : backlog.takeAll()) {
      action.accept(send);
      if (!send.isDone()) {
        backlog.add(send);
      }
    }
    for (Collection<Transfer> sends : List.of(awaitingCts.values(), streaming)) {
      for (Transfer send : sends) {
        action.accept(send);
        withdrawIfFailed(send);
      }
      sends.removeIf(Transfer::isDone);
    }
    forgetIfEnded();
  }

  private void withdrawIfFailed(Transfer send) {
    if (send.failure() != null) {
      controlFrames.add(P2pFrameType.WITHDRAW, send.id, send.tag);
    }
  }
}
