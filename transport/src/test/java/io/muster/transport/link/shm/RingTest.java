package io.muster.transport.link.shm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.core.memory.BufferPool;
import io.muster.transport.Frame;
import io.muster.transport.Lane;
import io.muster.transport.Link;
import io.muster.transport.LinkMux;
import io.muster.transport.PeerAddress;
import io.muster.transport.TrafficCounters;
import io.muster.transport.link.ShmBudget;
import io.muster.transport.wire.WireException;
import java.io.IOException;
import java.lang.foreign.ValueLayout;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Queue;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class RingTest {
  @TempDir Path folder;

  @ParameterizedTest
  @ValueSource(ints = {1, 2, 3, 4})
  void framesOfAnyLengthComeWholeAndOnce(int seed) throws IOException {
    Random random = new Random(seed);
    Path file = folder.resolve("ring");
    try (Ring writer = Ring.create(file, Ring.MIN_CAPACITY);
        Ring reader = new Ring(file, Ring.MIN_CAPACITY)) {
      Lane out = laneOn(writer, reader);
      Queue<Integer> lengths = new ArrayDeque<>();
      int refusals = 0;
      for (int step = 0, length = 0, sent = 0, received = 0; step < 40_000; step++) {
        if (random.nextInt(100) < (step / 500 % 2 == 0 ? 70 : 30)) {
          length =
              random.nextBoolean()
                  ? length
                  : random.nextInt(random.nextBoolean() ? 100 : Frame.MAX_PAYLOAD_BYTES + 1);
          Frame frame = out.claimPulled(0, length, 0, sent, 0);
          if (frame == null) {
            assertThat(lengths).isNotEmpty();
            refusals++;
            continue;
          }
          frame.segment().asSlice(frame.offset(), length).fill((byte) (sent | 1));
          if (random.nextInt(20) > 0) { // Else the claim is abandoned.
            out.commit();
            lengths.add(length);
            sent++;
          }
        } else {
          Frame frame = out.peek();
          assertThat(frame == null).isEqualTo(lengths.isEmpty());
          if (frame != null) {
            byte[] expected = new byte[lengths.remove()];
            Arrays.fill(expected, (byte) (received | 1));
            assertThat(frame.sequence()).isEqualTo(received++);
            assertThat(Arrays.mismatch(frame.toByteArray(), expected)).isEqualTo(-1);
            out.release();
          }
        }
      }
      assertThat(refusals).isPositive();
    }
  }

  @Test
  void anOldPayloadIsNeverTakenForARecord() throws IOException {
    Path file = folder.resolve("ring");
    try (Ring writer = Ring.create(file, Ring.MIN_CAPACITY);
        Ring reader = new Ring(file, Ring.MIN_CAPACITY)) {
      Lane lane = laneOn(writer, reader);
      Frame forged = lane.claimPulled(0, 4096, 0, 0, 0);
      for (long at = 0;
          at < forged.length();
          at += 64) { // What each line's stamp is in the next lap.
        forged
            .segment()
            .set(ValueLayout.JAVA_LONG, forged.offset() + at, Ring.MIN_CAPACITY + 64 + at + 3);
      }
      for (int i = 0; i < Ring.MIN_CAPACITY / 32; i++) {
        lane.commit();
        assertThat(lane.peek().sequence()).isEqualTo(i);
        lane.release();
        assertThat(reader.peek(new Frame())).isFalse();
        lane.claimPulled(0, 0, 0, i + 1, 0);
      }
    }
  }

  @Test
  void aPeersSizesAreChecked() throws IOException {
    Path file = folder.resolve("ring");
    try (Ring ring = Ring.create(file, Ring.MIN_CAPACITY);
        FileChannel peer = FileChannel.open(file, StandardOpenOption.WRITE)) {
      assertThatThrownBy(() -> new Ring(file, Ring.MAX_CAPACITY))
          .hasMessageContaining("bytes, not");
      assertThatThrownBy(() -> new Ring(file, -1)).hasMessage("a ring of -1 bytes");
      peer.write(ByteBuffer.wrap(new byte[] {2}), 256);
      assertThatThrownBy(() -> ring.peek(new Frame())).isInstanceOf(WireException.class);
    }
  }

  private static Lane laneOn(Ring writer, Ring reader) {
    PeerAddress end = PeerAddress.inMemory(1, 1);
    Link link = new ShmLink(writer, reader, end, new ShmBudget(0, 1, 1));
    Lane lane = LinkMux.on(link).openLane(0, new TrafficCounters(), new BufferPool());
    lane.allowSending();
    return lane;
  }
}
