package io.muster.p2p;

import io.muster.core.DType;
import io.muster.core.MusterException;
import io.muster.core.OperationTimeoutException;
import io.muster.core.memory.Span;
import io.muster.transport.Frame;
import io.muster.transport.Lane;
import io.muster.transport.chunk.ChunkReceiver;
import io.muster.transport.chunk.TransferOptions;
import io.muster.transport.wire.WireException;
import java.lang.foreign.MemorySegment;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.Consumer;
import org.agrona.collections.Int2ObjectHashMap;
import org.jspecify.annotations.Nullable;

/**
 * The receiving half of the protocol with one peer: its credits, and the long messages that are
 * coming in.
 *
 * <p>Invariant: {@code freedCredits <= spentCredits <= creditLimit}, and {@code spentCredits -
 * freedCredits} is what the peer's unexpected messages hold.
 */
final class Inbox {
  private static final DType[] DTYPES = DType.values();

  private final int source;
  private final ControlFrameQueue controlFrames;
  private final Matching matching;

  /** The credits that the sender started with. */
  private final int creditLimit;

  /** By message id, the receives for which a CTS has been sent. */
  private final Int2ObjectHashMap<Transfer> streaming = new Int2ObjectHashMap<>();

  /** The tags for which a WANT is unanswered. */
  private Set<Integer> solicitedTags = new HashSet<>();

  /** Takes a receive whose message was withdrawn before any of it came. */
  private final Consumer<Transfer> rematch;

  private final CurrentMessage current;
  private final ChunkReceiver receiver;

  /** For each tag, the receive matched last, while none of its message has come. */
  private final Int2ObjectHashMap<Transfer> notStarted = new Int2ObjectHashMap<>();

  /** The credits that the sender has spent, and has not been given back. */
  private int spentCredits;

  /** The spent credits whose messages have been matched, so that they can be given back. */
  private int freedCredits;

  private boolean senderStalled;

  /** Fails a receive whose message can no longer come. It is null until the sender has gone. */
  private @Nullable Consumer<Transfer> failAsLost;

  /** Whether a WANT is out for every tag that a receive waits for. */
  private boolean soliciting;

  /** The messages that have come since that began. */
  private long messagesWhileSoliciting;

  Inbox(
      int source,
      Lane lane,
      ControlFrameQueue controlFrames,
      Matching matching,
      int ranks,
      Consumer<Transfer> rematch) {
    this.rematch = rematch;
    this.source = source;
    this.controlFrames = controlFrames;
    this.matching = matching;
    creditLimit = Credits.perSender(ranks);
    current = new CurrentMessage(lane);
    receiver = new ChunkReceiver(current, TransferOptions.ofMessages(ranks), _ -> {});
  }

  boolean isIdle() {
    return streaming.isEmpty();
  }

  void onEager(Frame frame) {
    int tag = (int) frame.key();
    DType dtype = dtypeOf(frame);
    long count = frame.length() >> Integer.numberOfTrailingZeros(dtype.byteSize());
    int credits = spend(Credits.of(frame.length()));
    Transfer receive = matching.takeReceive(source, tag, count);
    if (receive == null) {
      matching.addUnexpected(
          new Envelope(
              this,
              source,
              tag,
              matching.nextOrder(),
              dtype,
              count,
              credits,
              0,
              frame.toByteArray()));
    } else {
      deliverEager(receive, dtype, count, frame);
      free(credits);
    }
  }

  void onRts(Frame frame, boolean solicited) {
    int tag = (int) frame.key();
    int credits = solicited ? 0 : spend(Credits.of(0));
    long count = frame.number();
    DType dtype = dtypeOf(frame);
    if (count < 0) {
      throw new WireException("a message of " + count + " elements");
    }
    Transfer receive = matching.takeReceive(source, tag, count);
    if (receive == null) {
      matching.addUnexpected(
          new Envelope(
              this,
              source,
              tag,
              matching.nextOrder(),
              dtype,
              count,
              credits,
              frame.sequence(),
              null));
    } else {
      sendCts(receive, dtype, count, frame.sequence());
      free(credits);
    }
    if (solicited) {
      solicitedTags.remove(tag);
      solicitIfAwaited(tag);
    }
  }

  private static DType dtypeOf(Frame frame) {
    if (frame.detail() >= DTYPES.length) {
      throw new WireException("unknown dtype " + frame.detail());
    }
    return DTYPES[frame.detail()];
  }

  /** Gives a message to the receive that it matched. */
  void deliver(Envelope envelope, Transfer receive) {
    byte[] payload = envelope.payload();
    if (payload != null) {
      deliverEager(
          receive,
          envelope.dtype(),
          envelope.count(),
          new Span().point(MemorySegment.ofArray(payload), 0, payload.length));
    } else if (failAsLost != null) {
      failAsLost.accept(receive);
    } else {
      sendCts(receive, envelope.dtype(), envelope.count(), envelope.id());
    }
    free(envelope.credits());
  }

  /** Answers an RTS that has matched a receive, with a CTS or a refusal. */
  private void sendCts(Transfer receive, DType dtype, long count, int id) {
    if (bind(receive, dtype, count)) {
      receive.id = id;
      streaming.put(id, receive);
      notStarted.put(receive.tag, receive);
      controlFrames.add(P2pFrameType.CTS, id, receive.device == null ? 0 : 1);
    } else {
      controlFrames.add(P2pFrameType.DECLINE, id, 0);
    }
  }

  private void deliverEager(Transfer receive, DType dtype, long count, Span payload) {
    if (bind(receive, dtype, count) && receive.write(payload.resize((int) receive.totalBytes))) {
      receive.finish(source);
    }
  }

  private boolean bind(Transfer receive, DType dtype, long count) {
    if (!notStarted.isEmpty()) {
      notStarted.remove(receive.tag);
    }
    return receive.bind(source, dtype, count);
  }

  void onTransferFrame(Frame frame) {
    Transfer receive = streaming.get(frame.sequence());
    if (receive == null) {
      return; // It has failed, and no longer owns its tensor.
    }
    if (current.transfer != null && current.transfer != receive) {
      throw new WireException("two long messages at once");
    }
    try {
      if (current.transfer == null) {
        current.transfer = receive;
        notStarted.remove(receive.tag, receive);
        receiver.extents.set(receive.memory(), 0, receive.totalBytes);
        receiver.begin();
      }
      receiver.onFrame(frame);
    } catch (IllegalStateException | MusterException e) {
      receive.failOn(e);
    }
    removeIfEnded(receive);
  }

  boolean usesDevice() {
    return receiver.usesDevice();
  }

  /** Moves on the long message that is coming, and returns the work done. */
  int doWork() {
    Transfer receive = current.transfer;
    if (receive == null) {
      return 0;
    }
    int work = 1;
    try {
      work = receiver.doWork(Long.MAX_VALUE);
    } catch (IllegalStateException | MusterException e) {
      receive.failOn(e);
    }
    removeIfEnded(receive);
    return work;
  }

  /**
   * Forgets a receive that has ended. The sender must hear of a failure, or it would wait for an
   * answer.
   */
  private void removeIfEnded(Transfer receive) {
    if (receive == current.transfer && receiver.isDone() && !receive.isDone()) {
      receive.finishWhole(source);
    }
    if (!receive.isDone()) {
      return;
    }
    streaming.remove(receive.id);
    if (receive == current.transfer) {
      current.transfer = null;
      receiver.end();
    }
    if (receive.failure() != null) {
      controlFrames.add(P2pFrameType.DECLINE, receive.id, 0);
    }
  }

  /** Frees what it holds on a device, and unmaps the peer's memory. */
  void close() {
    receiver.close();
  }

  /** Drops a message that its sender has given up. */
  void onWithdraw(int id, int tag) {
    Envelope envelope = matching.takeRts(this, source, tag, id);
    if (envelope != null) {
      free(envelope.credits());
    }
    Transfer receive = streaming.remove(id);
    if (receive != null && notStarted.remove(tag, receive)) {
      // No later message has gone to a later receive, so taking the next one keeps the order.
      receive.unbind();
      rematch.accept(receive);
    } else if (receive != null) {
      receive.fail(
          new OperationTimeoutException(
              "The " + receive + " failed: the sender gave up on the message part-way.",
              List.of(source)));
      removeIfEnded(receive);
    }
  }

  void onStalled() {
    senderStalled = true;
    if (freedCredits > 0) {
      returnCredits();
    } else if (!soliciting) {
      soliciting = true;
      messagesWhileSoliciting = 0;
      matching.awaitedTags(source).forEach(this::solicitIfAwaited);
    }
  }

  /**
   * Asks a stalled sender for a tag, if a receive waits for it and no WANT for it is unanswered.
   */
  void solicitIfAwaited(int tag) {
    if (soliciting && !solicitedTags.contains(tag) && matching.awaits(source, tag)) {
      solicitedTags.add(tag);
      controlFrames.add(P2pFrameType.WANT, 0, tag);
    }
  }

  private int spend(int credits) {
    messagesWhileSoliciting++;
    spentCredits += credits;
    if (spentCredits > creditLimit) {
      throw new WireException("messages beyond the sender's credit");
    }
    return credits;
  }

  private void free(int credits) {
    freedCredits += credits;
    assert freedCredits <= spentCredits : "credits are freed only once";
    if (freedCredits >= creditLimit / 4 || (senderStalled && freedCredits > 0)) {
      returnCredits();
    }
  }

  /**
   * Returns the freed credits, which ends a stall. It cancels the WANTs too, but only after as many
   * messages as it would take WANTs to solicit again. Otherwise each stall could cost one for every
   * posted receive.
   */
  private void returnCredits() {
    boolean cancels = soliciting && messagesWhileSoliciting >= matching.awaitedTagCount(source);
    controlFrames.add(P2pFrameType.CREDIT, cancels ? 1 : 0, freedCredits);
    spentCredits -= freedCredits;
    freedCredits = 0;
    senderStalled = false;
    if (cancels) {
      soliciting = false;
      solicitedTags = new HashSet<>();
    }
  }

  /** Fails the receives whose messages have not come whole, now or when they are matched. */
  void onSenderGone(Consumer<Transfer> fail) {
    failAsLost = fail;
    forEachPending(fail);
    matching.dropLastRtsFrom(source);
  }

  /** Visits the receives that have matched a message. The action may fail them. */
  void forEachPending(Consumer<Transfer> action) {
    for (Transfer receive : List.copyOf(streaming.values())) {
      action.accept(receive);
      removeIfEnded(receive);
    }
    notStarted.values().removeIf(Transfer::isDone);
  }
}
