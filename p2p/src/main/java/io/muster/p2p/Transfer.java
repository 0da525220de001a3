package io.muster.p2p;

import io.muster.core.DType;
import io.muster.core.Message;
import io.muster.core.MusterException;
import io.muster.core.internal.Operation;
import io.muster.core.internal.Sizes;
import io.muster.core.memory.Device;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.core.memory.Span;
import io.muster.core.memory.StreamEvent;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CancellationException;
import org.jspecify.annotations.Nullable;

/** One send, receive or probe. A probe is a receive that leaves the message where it is. */
public final class Transfer extends Operation<Message> {
  /** The peer of a receive that takes a message from anyone. */
  public static final int ANY_SOURCE = -1;

  /** The peer of a receive from anyone that also ends when a member is lost. */
  public static final int ANY_SOURCE_OR_LOSS = -2;

  /** Stands for the group's timeout. */
  public static final long DEFAULT_TIMEOUT = -1;

  private static final byte[] NO_BYTES = {};

  /** What becomes of the message that a receive matches. */
  private enum Target {
    TENSOR,
    NEW_ARRAY,
    NONE
  }

  boolean isSend;
  DType dtype = DType.INT8;
  int tag;
  @Nullable Device device;

  /**
   * The rank at the other end. In a receive from {@link #ANY_SOURCE}, it becomes the real source at
   * the match.
   */
  int peer;

  /** In a posted receive, a number that is lower for one that is to be matched first. */
  long order;

  /** In a {@link Backlog} or in {@link PostedQueues}, the one before it. */
  @Nullable Transfer previous;

  /** In a {@link Backlog} or in {@link PostedQueues}, the one after it. */
  @Nullable Transfer next;

  /** The queues that a posted receive waits in. */
  @Nullable PostedQueues postedIn;

  /** Whether a receive has a message. */
  boolean isMatched;

  /** Whether a receive from any source ends when a member is lost. */
  boolean endsOnLoss;

  /** When {@link #limitedWaitNs} first found a receive with a timeout of its own matched. */
  private @Nullable Long matchSeenNs;

  private Target target = Target.TENSOR;
  private long timeoutNs = DEFAULT_TIMEOUT;

  /** The array that a receive has made for its message. */
  private byte[] array = NO_BYTES;

  /** The peer as the caller gave it. */
  private int postedPeer;

  /** The number that the sender gave the message in its RTS. */
  int id;

  /** The length of the tensor. In a receive, it becomes that of the message at the match. */
  long totalBytes;

  long movedBytes;

  /** In a send, whether the receive is on a device. */
  boolean isToDevice;

  /** Whether its caller waits for it, and so has nothing else to do meanwhile. */
  boolean isBlocking;

  private Memory memory = HostMemory.EMPTY;

  /** The last result, which is returned again if it is the same, to spare an allocation. */
  private @Nullable Message lastMessage;

  /** Passed when the work that was queued on a device's tensor is done. */
  private @Nullable StreamEvent streamEvent;

  /** Says what to do, in a transfer that is new or {@link #isReusable}. */
  public Transfer set(boolean isSend, Memory memory, DType dtype, int peer, int tag) {
    reset();
    this.isSend = isSend;
    this.memory = memory;
    device = memory.device();
    this.dtype = dtype;
    endsOnLoss = peer == ANY_SOURCE_OR_LOSS;
    this.peer = endsOnLoss ? ANY_SOURCE : peer;
    postedPeer = this.peer;
    this.tag = tag;
    totalBytes = memory.byteSize();
    movedBytes = 0;
    isBlocking = false;
    isMatched = false;
    timeoutNs = DEFAULT_TIMEOUT;
    return this;
  }

  /** Returns a receive that makes an {@link #array} as long as its message. */
  public static Transfer receivingBytes(int peer, int tag) {
    return withoutTensor(Target.NEW_ARRAY, peer, tag);
  }

  public static Transfer probe(int peer, int tag) {
    return withoutTensor(Target.NONE, peer, tag);
  }

  private static Transfer withoutTensor(Target target, int peer, int tag) {
    Transfer receive = new Transfer().set(false, HostMemory.EMPTY, DType.INT8, peer, tag);
    receive.target = target;
    return receive;
  }

  /** Sets how long a receive waits for a match, or {@link #DEFAULT_TIMEOUT}. */
  public Transfer within(long timeoutNs) {
    this.timeoutNs = timeoutNs;
    return this;
  }

  public boolean hasOwnTimeout() {
    return timeoutNs != DEFAULT_TIMEOUT;
  }

  /**
   * Returns how much of its wait counts against the group's timeout. A receive's own timeout covers
   * the wait for a match, so for such a receive the count begins with the first call after that.
   */
  public long limitedWaitNs(long nowNs) {
    if (!hasOwnTimeout()) {
      return nowNs - startNs();
    } else if (!isMatched) {
      return 0;
    }
    matchSeenNs = Objects.requireNonNullElse(matchSeenNs, nowNs);
    return nowNs - matchSeenNs;
  }

  public long timeoutNs() {
    return timeoutNs;
  }

  public boolean isProbe() {
    return target == Target.NONE;
  }

  /** Returns the message of a receive of bytes that has succeeded. */
  public byte[] array() {
    return array;
  }

  /** Ends a receive that no message has matched, and returns whether this was one. */
  public boolean cancel() {
    boolean isOpen = !isSend && !isMatched && !isDone();
    if (isOpen) {
      fail(new CancellationException("The " + this + " was cancelled."));
    }
    return isOpen;
  }

  /** Binds a receive to a message, or fails it and returns false if the message does not fit. */
  boolean bind(int source, DType sentDtype, long sentCount) {
    peer = source;
    isMatched = true;
    matchSeenNs = null;
    if (target == Target.NEW_ARRAY) {
      return makeArray(sentDtype, sentCount);
    } else if (sentDtype != dtype || sentCount > count()) {
      return drop(
          "has room for %d x %s, but the message is %d x %s, and was dropped. Receive into a tensor of the sender's dtype and at least its count."
              .formatted(count(), dtype, sentCount, sentDtype));
    }
    totalBytes = sentCount * dtype.byteSize();
    return true;
  }

  private boolean makeArray(DType sentDtype, long sentCount) {
    if (sentDtype != dtype || sentCount > Sizes.MAX_ARRAY_BYTES) {
      return drop(
          "takes up to %d bytes, but the message is %d x %s, and was dropped. Send it with sendBytes, or receive it into a tensor."
              .formatted(Sizes.MAX_ARRAY_BYTES, sentCount, sentDtype));
    }
    try {
      array = new byte[(int) sentCount];
    } catch (OutOfMemoryError e) {
      return drop(
          "found no room on the heap for a message of %d bytes, which was dropped. Raise -Xmx, or probe for the length and receive into a tensor off the heap."
              .formatted(sentCount));
    }
    memory = new HostMemory(MemorySegment.ofArray(array));
    totalBytes = sentCount;
    return true;
  }

  private boolean drop(String why) {
    fail(new MusterException("The " + this + " " + why));
    return false;
  }

  void finishProbe(int source, long count) {
    succeed(new Message(source, tag, count));
  }

  /** Notes that its caller waits for it. */
  public Transfer blocking() {
    isBlocking = true;
    return this;
  }

  /** Returns whether it has ended, and the engine has surely forgotten it. */
  public boolean isReusable() {
    return isDone()
        && failure() == null
        && device == null
        && target == Target.TENSOR
        && !hasOwnTimeout();
  }

  public int tag() {
    return tag;
  }

  /** Returns the rank at the other end, or {@link #ANY_SOURCE}. */
  public int peer() {
    return peer;
  }

  public @Nullable Device device() {
    return device;
  }

  Memory memory() {
    return memory;
  }

  /** Notes what the calling thread has queued on a device's tensor, which must come first. */
  void recordStreamEvent() {
    streamEvent = device == null ? null : device.mark(List.of(memory));
  }

  /** Returns whether the work queued on its tensor is done, or the transfer has failed instead. */
  boolean isStreamReady() {
    try {
      return streamEvent == null || streamEvent.isPassed();
    } catch (MusterException e) {
      failOn(e);
      return true;
    }
  }

  /** Makes a receive as it was before it was matched. */
  void unbind() {
    peer = postedPeer;
    isMatched = false;
    totalBytes = memory.byteSize();
  }

  boolean accepts(int source) {
    return peer == source || peer == ANY_SOURCE;
  }

  long count() {
    return totalBytes >> Integer.numberOfTrailingZeros(dtype.byteSize());
  }

  /**
   * Fills a frame with the next bytes. Returns false, having failed, if the tensor cannot be used.
   */
  boolean read(Span target) {
    try {
      memory.read(movedBytes, target);
      movedBytes += target.length();
      return true;
    } catch (IllegalStateException | MusterException e) {
      failOn(e);
      return false;
    }
  }

  /** Stores the next bytes. Returns false, having failed, if the tensor cannot be used. */
  boolean write(Span source) {
    try {
      memory.write(movedBytes, source);
      movedBytes += source.length();
      return true;
    } catch (IllegalStateException | MusterException e) {
      failOn(e);
      return false;
    }
  }

  /** Fails because the tensor was closed, or its device has failed. */
  void failOn(RuntimeException cause) {
    fail(
        cause instanceof MusterException
            ? new MusterException("The " + this + " failed: " + cause.getMessage(), cause)
            : new IllegalStateException(
                "The tensor of the "
                    + this
                    + " was closed under it. Keep it open until the operation is done.",
                cause));
  }

  /** Ends a message whose bytes a {@link ChunkEndpoint} has moved. */
  void finishWhole(int source) {
    movedBytes = totalBytes;
    finish(source);
  }

  void finish(int source) {
    Message last = lastMessage;
    if (last == null
        || last.source() != source
        || last.tag() != tag
        || last.count() * dtype.byteSize() != totalBytes) {
      last = new Message(source, tag, count());
      lastMessage = last;
    }
    succeed(last);
  }

  public boolean isSend() {
    return isSend;
  }

  /** Returns the bytes that have been sent or received. */
  public long movedBytes() {
    return movedBytes;
  }

  @Override
  protected void forgetTensors() {
    if (postedIn != null) {
      postedIn.remove(this);
    }
    if (device != null) {
      releaseDevice(device);
    }
    memory = HostMemory.EMPTY;
  }

  private void releaseDevice(Device device) {
    if (streamEvent != null) {
      streamEvent.close();
      streamEvent = null;
    }
    if (failure() != null) {
      var _ = device.awaitIdle(); // Copies may still be on their way.
    }
  }

  @Override
  public String toString() {
    return (isProbe() ? "probe for a " : "") + describe(isSend, peer, tag);
  }

  /** Returns how a transfer is named in messages. */
  public static String describe(boolean isSend, int peer, int tag) {
    String other = peer == ANY_SOURCE ? "any rank" : "rank " + peer;
    return (isSend ? "send to " : "receive from ") + other + " with tag " + tag;
  }
}
