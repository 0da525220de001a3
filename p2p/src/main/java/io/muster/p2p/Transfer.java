package io.muster.p2p;

import io.muster.core.DType;
import io.muster.core.Message;
import io.muster.core.MusterException;
import io.muster.core.internal.Operation;
import io.muster.core.memory.Device;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.core.memory.Span;
import io.muster.core.memory.StreamEvent;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** One send or receive. */
public final class Transfer extends Operation<Message> {
  /** The peer of a receive that takes a message from anyone. */
  public static final int ANY_SOURCE = -1;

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

  /** In a send that is in a {@link Backlog}, the one before it. */
  @Nullable Transfer previous;

  /** In a send that is in a {@link Backlog}, the one after it. */
  @Nullable Transfer next;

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
    this.peer = peer;
    postedPeer = peer;
    this.tag = tag;
    totalBytes = memory.byteSize();
    movedBytes = 0;
    isBlocking = false;
    return this;
  }

  /** Notes that its caller waits for it. */
  public Transfer blocking() {
    isBlocking = true;
    return this;
  }

  /** Returns whether it has ended, and the engine has surely forgotten it. */
  public boolean isReusable() {
    return isDone() && failure() == null && device == null;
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
    return describe(isSend, peer, tag);
  }

  /** Returns how a transfer is named in messages. */
  public static String describe(boolean isSend, int peer, int tag) {
    String other = peer == ANY_SOURCE ? "any rank" : "rank " + peer;
    return (isSend ? "send to " : "receive from ") + other + " with tag " + tag;
  }
}
