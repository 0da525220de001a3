package io.muster.transport.chunk;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.core.memory.BufferPool;
import io.muster.core.memory.Device;
import io.muster.core.memory.DeviceWorkspace;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.core.memory.SharedHeap;
import io.muster.core.memory.Span;
import io.muster.core.memory.StagingRing;
import io.muster.core.memory.StreamEvent;
import io.muster.transport.Frame;
import io.muster.transport.Lane;
import io.muster.transport.Link;
import io.muster.transport.LinkMux;
import io.muster.transport.LoopbackLink;
import io.muster.transport.TrafficCounters;
import io.muster.transport.wire.WireException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** A sender and a receiver on a device whose memory is the host's, so that no GPU is needed. */
class ChunkEndpointTest {
  private static final int CHUNK_BYTES = 64 << 10;

  /** How the chunks can travel. */
  enum Way {
    EXPORTED,
    NOT_OFFERED,
    REFUSED,
    FROM_HOST,
    TO_HOST
  }

  /** One lane that leads back to itself carries both directions. */
  private final Lane lane =
      LinkMux.on(new SameHostLoopback()).openLane(0, new TrafficCounters(), new BufferPool());

  private final FrameSink sink =
      new FrameSink() {
        @Override
        public Lane lane() {
          return lane;
        }

        @Override
        public Frame claim(int length) {
          return lane.claimPulled(0, length, 0, 0, 0);
        }
      };

  private final List<ChunkFrameType> seen = new ArrayList<>();
  private final FakeDevice device = new FakeDevice();
  private final TransferOptions options =
      new TransferOptions(TransferOptions.COLLECTIVE_WINDOW_BYTES, CHUNK_BYTES, true);
  private final ChunkSender sender = new ChunkSender(sink, options, SharedHeap.NONE);
  private final ChunkReceiver receiver = new ChunkReceiver(sink, options, _ -> {});

  ChunkEndpointTest() {
    lane.allowSending();
  }

  @ParameterizedTest
  @EnumSource
  void transfersOfAnyLengthArriveOneAfterAnother(Way way) {
    for (int length : new int[] {0, 9 * CHUNK_BYTES + 5, 1, CHUNK_BYTES, 0, 20 * CHUNK_BYTES + 1}) {
      byte[] source = new byte[length];
      new Random(length).nextBytes(source);
      byte[] target = new byte[length];
      seen.clear();
      begin(way, source, target);

      run(Long.MAX_VALUE);

      assertThat(sender.isDone() && receiver.isDone()).isTrue();
      assertThat(Arrays.mismatch(target, source)).isEqualTo(-1);
      assertThat(receiver.placedBytes()).isEqualTo(length);
      assertThat(seen.contains(ChunkFrameType.BYTES)).isEqualTo(way != Way.EXPORTED || length == 0);
      assertThat(seen.getLast() == ChunkFrameType.CONFIRM)
          .isEqualTo(way == Way.EXPORTED && length > 0);
    }
    sender.close();
    receiver.close();
    assertThat(device.openRings).isZero();
  }

  @ParameterizedTest
  @EnumSource(names = "TO_HOST", mode = EnumSource.Mode.EXCLUDE)
  void aReceiverWithoutRoomHoldsTheSenderBack(Way way) {
    begin(way, new byte[20 * CHUNK_BYTES], new byte[20 * CHUNK_BYTES]);

    run(2 * CHUNK_BYTES + 1);

    assertThat(receiver.placedBytes()).isEqualTo(2 * CHUNK_BYTES);
    assertThat(sender.isDone()).isFalse();
    run(Long.MAX_VALUE);
    assertThat(sender.isDone() && receiver.isDone()).isTrue();
  }

  @Test
  void aReceiverDoesNotTrustWhatItHasReadFromATensorThatWasClosedMeanwhile() {
    begin(Way.EXPORTED, new byte[1], new byte[1]);
    sender.doWork(Long.MAX_VALUE);
    device.isAlive = false;

    assertThatThrownBy(() -> run(Long.MAX_VALUE)).isInstanceOf(IllegalStateException.class);
    assertThat(receiver.placedBytes()).isOne();
    assertThat(receiver.isDone()).isFalse();
  }

  @ParameterizedTest
  @EnumSource(names = "REFERENCE", mode = EnumSource.Mode.EXCLUDE)
  void aFrameOutOfTurnIsRefused(ChunkFrameType type) {
    begin(Way.EXPORTED, new byte[1], new byte[1]);
    assertThat(type.send(sink, 1)).isTrue();

    assertThatThrownBy(() -> deliver(lane.peek()))
        .isInstanceOf(WireException.class)
        .hasMessage(type + " out of turn in a transfer");
  }

  private void begin(Way way, byte[] source, byte[] target) {
    device.way = way;
    sender.extents.set(memoryOf(source, way != Way.FROM_HOST), 0, source.length);
    receiver.extents.set(memoryOf(target, way != Way.TO_HOST), 0, target.length);
    sender.begin(true, way != Way.TO_HOST);
    receiver.begin();
  }

  private void run(long receiverLimitBytes) {
    for (int work = 1; work > 0; ) {
      work = sender.doWork(Long.MAX_VALUE) + receiver.doWork(receiverLimitBytes);
      for (Frame frame; (frame = lane.peek()) != null; lane.release(), work++) {
        deliver(frame);
      }
    }
  }

  private void deliver(Frame frame) {
    seen.add(ChunkFrameType.of(frame));
    (ChunkSender.isAnswer(frame) ? sender : receiver).onFrame(frame);
  }

  private Memory memoryOf(byte[] bytes, boolean isOnDevice) {
    Memory host = new HostMemory(MemorySegment.ofArray(bytes));
    InvocationHandler onDevice =
        (proxy, method, arguments) ->
            switch (method.getName()) {
              case "device" -> device;
              case "isAlive" -> device.isAlive;
              case "checkAlive" -> InvocationHandler.invokeDefault(proxy, method);
              default -> method.invoke(host, arguments);
            };
    return isOnDevice
        ? (Memory)
            Proxy.newProxyInstance(
                Memory.class.getClassLoader(), new Class<?>[] {Memory.class}, onDevice)
        : host;
  }

  private static final class FakeDevice implements Device {
    Way way = Way.EXPORTED;
    int openRings;
    boolean isAlive = true;
    private final MemorySegment shared = allocate(CHUNK_BYTES);

    private static MemorySegment allocate(int bufferBytes) {
      return Arena.ofAuto().allocate((long) StagingRing.BUFFERS * bufferBytes);
    }

    @Override
    public StagingRing.Pinned newPinnedStagingRing(int bufferBytes) {
      return new FakeRing(allocate(bufferBytes));
    }

    @Override
    public StagingRing.Shared newSharedStagingRing(int bufferBytes) {
      return way == Way.NOT_OFFERED ? null : new FakeRing(shared);
    }

    @Override
    public StagingRing importStagingRing(byte[] handle, int bufferBytes) {
      return way == Way.REFUSED ? null : new FakeRing(shared);
    }

    @Override
    public boolean awaitIdle() {
      return true;
    }

    @Override
    public StreamEvent mark(List<Memory> memories) {
      throw new UnsupportedOperationException();
    }

    @Override
    public Memory allocateLike(Memory other, long bytes) {
      throw new UnsupportedOperationException();
    }

    @Override
    public void free(Memory memory, boolean isExposed) {
      throw new UnsupportedOperationException();
    }

    @Override
    public DeviceWorkspace newWorkspace() {
      throw new UnsupportedOperationException();
    }

    private final class FakeRing implements StagingRing.Pinned, StagingRing.Shared {
      private final MemorySegment memory;

      FakeRing(MemorySegment memory) {
        this.memory = memory;
        openRings++;
      }

      @Override
      public MemorySegment buffer(int buffer) {
        long bytes = memory.byteSize() / BUFFERS;
        return memory.asSlice(buffer * bytes, bytes);
      }

      @Override
      public byte[] handle() {
        return new byte[HANDLE_BYTES];
      }

      @Override
      public void load(int buffer, Memory source, long offset, int length) {
        source.read(offset, new Span().point(buffer(buffer), 0, length));
      }

      @Override
      public void unload(int buffer, Memory target, long offset, int length) {
        target.write(offset, new Span().point(buffer(buffer), 0, length));
      }

      @Override
      public boolean isDone(int buffer) {
        return true;
      }

      @Override
      public void close() {
        openRings--;
      }
    }
  }

  private static final class SameHostLoopback implements Link {
    private final Link link = new LoopbackLink(new BufferPool());

    @Override
    public boolean claim(int payloadBytes, Frame frame) {
      return link.claim(payloadBytes, frame);
    }

    @Override
    public void commit() {
      link.commit();
    }

    @Override
    public boolean peek(Frame frame) {
      return link.peek(frame);
    }

    @Override
    public void release() {
      link.release();
    }

    @Override
    public boolean flush() {
      return true;
    }

    @Override
    public boolean sharesHost() {
      return true;
    }
  }
}
