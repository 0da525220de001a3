package io.muster.transport.device;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.core.memory.BufferPool;
import io.muster.core.memory.Device;
import io.muster.core.memory.DeviceWorkspace;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.core.memory.Span;
import io.muster.core.memory.StagingRing;
import io.muster.core.memory.StreamEvent;
import io.muster.transport.Frame;
import io.muster.transport.Lane;
import io.muster.transport.LinkMux;
import io.muster.transport.LoopbackLink;
import io.muster.transport.TrafficCounters;
import io.muster.transport.wire.WireException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** A sender and a receiver on a device whose memory is the host's, so that no GPU is needed. */
class DeviceEndpointTest {
  private static final int CHUNK_BYTES = 64 << 10;

  /** How the chunks can travel. */
  enum Way {
    EXPORTED,
    NOT_OFFERED,
    REFUSED
  }

  /** One lane that leads back to itself carries both directions. */
  private final Lane lane =
      LinkMux.on(new LoopbackLink(new BufferPool()))
          .openLane(0, new TrafficCounters(), new BufferPool());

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

  private final List<DeviceFrameType> seen = new ArrayList<>();
  private final FakeDevice device = new FakeDevice();
  private final DeviceSender sender = new DeviceSender(sink, device, CHUNK_BYTES);
  private final DeviceReceiver receiver = new DeviceReceiver(sink, device, CHUNK_BYTES);

  DeviceEndpointTest() {
    lane.allowSending();
  }

  @ParameterizedTest
  @EnumSource
  void transfersOfAnyLengthArriveOneAfterAnother(Way way) {
    device.way = way;
    for (int length : new int[] {0, 1, CHUNK_BYTES, 0, 9 * CHUNK_BYTES + 5, CHUNK_BYTES + 1}) {
      byte[] source = new byte[length];
      new Random(length).nextBytes(source);
      byte[] target = new byte[length];
      seen.clear();
      sender.begin(extents(source));
      receiver.begin(extents(target));
      run(Long.MAX_VALUE);

      assertThat(sender.isDone() && receiver.isDone()).isTrue();
      assertThat(Arrays.mismatch(target, source)).isEqualTo(-1);
      assertThat(receiver.placedBytes()).isEqualTo(length);
      assertThat(seen.contains(DeviceFrameType.BYTES)).isEqualTo(way != Way.EXPORTED && length > 0);
      assertThat(seen.getLast() == DeviceFrameType.CONFIRM)
          .isEqualTo(way == Way.EXPORTED && length > 0);
    }
    sender.close();
    receiver.close();
    assertThat(device.openRings).isZero();
  }

  @ParameterizedTest
  @EnumSource
  void aReceiverWithoutRoomHoldsTheSenderBack(Way way) {
    device.way = way;
    sender.begin(extents(new byte[20 * CHUNK_BYTES]));
    receiver.begin(extents(new byte[20 * CHUNK_BYTES]));

    run(2 * CHUNK_BYTES + 1);
    assertThat(receiver.placedBytes()).isEqualTo(2 * CHUNK_BYTES);
    assertThat(sender.isDone()).isFalse();

    run(Long.MAX_VALUE);
    assertThat(sender.isDone() && receiver.isDone()).isTrue();
  }

  @ParameterizedTest
  @EnumSource(names = "OFFER", mode = EnumSource.Mode.EXCLUDE)
  void aFrameBeforeTheOfferIsRefused(DeviceFrameType type) {
    sender.begin(extents(new byte[1]));
    receiver.begin(extents(new byte[1]));
    assertThat(type.send(sink)).isTrue();

    assertThatThrownBy(() -> deliver(lane.peek()))
        .isInstanceOf(WireException.class)
        .hasMessage(type + " out of turn in a transfer");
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
    seen.add(DeviceFrameType.of(frame));
    (DeviceSender.isAnswer(frame) ? sender : receiver).onFrame(frame);
  }

  private static List<Extent> extents(byte[] bytes) {
    return List.of(Extent.of(new HostMemory(MemorySegment.ofArray(bytes)), 0, bytes.length));
  }

  private static final class FakeDevice implements Device {
    Way way = Way.EXPORTED;
    int openRings;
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
}
