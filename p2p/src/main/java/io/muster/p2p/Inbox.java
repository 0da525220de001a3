package io.muster.p2p;

import io.muster.core.DType;
import io.muster.core.MusterException;
import io.muster.core.OperationTimeoutException;
import io.muster.core.memory.Span;
import io.muster.transport.Frame;
import io.muster.transport.Lane;
import io.muster.transport.wire.WireException;
import java.lang.foreign.MemorySegment;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.Predicate;
import org.agrona.collections.Int2ObjectHashMap;

/** The messages from one peer: its credit, and the long messages that are flowing in. */
final class Inbox {
  private static final DType[] DTYPES = DType.values();

  private final int source;
  private final ControlFrameQueue signals;
  private final Matching matching;
  private final int share;
  private final Int2ObjectHashMap<Transfer> flowing = new Int2ObjectHashMap<>();
  private final Set<Integer> askedTags = new HashSet<>();
  private final Consumer<Transfer> rematch;

  private final DeviceTransfer freight;

  /** For each tag, the receive matched last, while none of its message has come. */
  private final Int2ObjectHashMap<Transfer> untouched = new Int2ObjectHashMap<>();

  /** Slots that the sender has spent and not been given back. */
  private int lent;

  /** Those of them that are free again. */
  private int freed;

  private boolean senderStalled;

  Inbox(
      int source,
      Lane lane,
      ControlFrameQueue signals,
      Matching matching,
      int ranks,
      Consumer<Transfer> rematch) {
    this.rematch = rematch;
    this.source = source;
    this.signals = signals;
    this.matching = matching;
    share = Credits.perSender(ranks);
    freight = new DeviceTransfer.In(lane, source, ranks);
  }

  boolean isIdle() {
    return flowing.isEmpty();
  }

  void onEager(Frame frame) {
    int tag = (int) frame.key();
    DType dtype = dtypeOf(frame);
    long count = frame.length() >> Integer.numberOfTrailingZeros(dtype.byteSize());
    int slots = spend(Credits.of(frame.length()));
    Transfer receive = matching.takeReceive(source, tag);
    if (receive == null) {
      matching.hold(new Envelope(this, source, tag, dtype, count, slots, 0, frame.toByteArray()));
    } else {
      fill(receive, dtype, count, frame);
      free(slots);
    }
  }

  void onAnnounce(Frame frame, boolean solicited) {
    int tag = (int) frame.key();
    int slots = solicited ? 0 : spend(Credits.of(0));
    long count = frame.number();
    DType dtype = dtypeOf(frame);
    if (count < 0) {
      throw new WireException("a message of " + count + " elements");
    }
    Transfer receive = matching.takeReceive(source, tag);
    if (receive == null) {
      matching.hold(new Envelope(this, source, tag, dtype, count, slots, frame.sequence(), null));
    } else {
      grant(receive, dtype, count, frame.sequence());
      free(slots);
    }
    if (solicited) {
      askedTags.remove(tag);
      askIfAwaited(tag);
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
      fill(
          receive,
          envelope.dtype(),
          envelope.count(),
          new Span().point(MemorySegment.ofArray(payload), 0, payload.length));
    } else {
      grant(receive, envelope.dtype(), envelope.count(), envelope.id());
    }
    free(envelope.slots());
  }

  private void grant(Transfer receive, DType dtype, long count, int id) {
    if (fit(receive, dtype, count)) {
      receive.id = id;
      flowing.put(id, receive);
      untouched.put(receive.tag, receive);
      signals.add(P2pFrameType.CTS, id, receive.device == null ? 0 : 1);
    } else {
      signals.add(P2pFrameType.DECLINE, id, 0);
    }
  }

  private void fill(Transfer receive, DType dtype, long count, Span payload) {
    if (fit(receive, dtype, count) && receive.write(payload.resize((int) receive.totalBytes))) {
      receive.finish(source);
    }
  }

  /** Binds a receive to a message, or fails it and returns false if the message does not fit. */
  private boolean fit(Transfer receive, DType dtype, long count) {
    receive.peer = source;
    if (!untouched.isEmpty()) {
      untouched.remove(receive.tag);
    }
    if (dtype != receive.dtype || count > receive.count()) {
      receive.fail(
          new MusterException(
              "The %s has room for %d x %s, but the message is %d x %s, and was dropped. Receive into a tensor of the sender's dtype and at least its count."
                  .formatted(receive, receive.count(), receive.dtype, count, dtype)));
      return false;
    }
    receive.totalBytes = count * dtype.byteSize();
    return true;
  }

  void onChunk(Frame frame) {
    Transfer receive = flowing.get(frame.sequence());
    if (receive == null) {
      return; // It has failed, and no longer owns its tensor.
    }
    if (receive.isFreight || frame.length() > receive.totalBytes - receive.movedBytes) {
      throw new WireException("more of a message than was announced");
    }
    if (receive.movedBytes == 0) {
      untouched.remove(receive.tag, receive);
    }
    if (receive.write(frame) && receive.movedBytes == receive.totalBytes) {
      receive.finish(source);
    }
    if (receive.isDone()) {
      flowing.remove(frame.sequence());
    }
  }

  void onFreight(Frame frame) {
    Transfer receive = flowing.get(frame.sequence());
    if (receive == null) {
      signals.add(
          P2pFrameType.DECLINE, frame.sequence(), 0); // Or its sender would wait for answers.
      return;
    }
    if (!receive.isFreight) {
      if (receive.device == null || receive.movedBytes > 0 || freight.current() != null) {
        throw new WireException("a transfer that was not granted");
      }
      receive.isFreight = true;
      untouched.remove(receive.tag, receive);
      freight.begin(receive);
    }
    freight.onFrame(frame);
    if (receive.isDone()) {
      forget(receive);
    }
  }

  boolean usesDevice() {
    return freight.current() != null;
  }

  /** Moves on a message between devices, and returns the work done. */
  int doWork() {
    Transfer receive = freight.current();
    int work = receive == null ? 0 : freight.doWork();
    if (receive != null && receive.isDone()) {
      forget(receive);
    }
    return work;
  }

  private void forget(Transfer receive) {
    flowing.remove(receive.id);
    declineIfFailed(receive);
  }

  private boolean declineIfFailed(Transfer receive) {
    if (receive.isFreight && receive.failure() != null) {
      signals.add(P2pFrameType.DECLINE, receive.id, 0);
    }
    return true;
  }

  /** Frees what it holds on a device, and unmaps the peer's memory. */
  void close() {
    freight.close();
  }

  void onWithdraw(int id, int tag) {
    Envelope envelope = matching.takeAnnounced(source, tag, id);
    if (envelope != null) {
      free(envelope.slots());
    }
    Transfer receive = flowing.remove(id);
    if (receive != null && untouched.remove(tag, receive)) {
      // No later message has gone to a later receive, so taking the next one keeps the order.
      receive.unbind();
      rematch.accept(receive);
    } else if (receive != null) {
      receive.fail(
          new OperationTimeoutException(
              "The " + receive + " failed: the sender gave up on the message part-way.",
              List.of(source)));
    }
  }

  void onStalled() {
    senderStalled = true;
    if (freed > 0) {
      giveBack();
    } else {
      matching.awaitedTags().forEach(this::askIfAwaited);
    }
  }

  /**
   * Asks a stalled sender for a tag, if a receive waits for it and the question is not already out.
   */
  void askIfAwaited(int tag) {
    if (senderStalled && !askedTags.contains(tag) && matching.awaits(source, tag)) {
      askedTags.add(tag);
      signals.add(P2pFrameType.WANT, 0, tag);
    }
  }

  private int spend(int slots) {
    lent += slots;
    if (lent > share) {
      throw new WireException("messages beyond the sender's credit");
    }
    return slots;
  }

  private void free(int slots) {
    freed += slots;
    if (freed >= share / 4 || (senderStalled && freed > 0)) {
      giveBack();
    }
  }

  /** Credit ends a stall and cancels every question, on both sides. */
  private void giveBack() {
    signals.add(P2pFrameType.CREDIT, 0, freed);
    lent -= freed;
    freed = 0;
    senderStalled = false;
    askedTags.clear();
  }

  /** Drops the receives that {@code failed} fails and returns true for. */
  void removeIf(Predicate<Transfer> failed) {
    flowing.values().removeIf(receive -> failed.test(receive) && declineIfFailed(receive));
    untouched.values().removeIf(Transfer::isDone);
  }
}
