package io.muster.transport.link.tcp;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.core.memory.BufferPool;
import io.muster.transport.Frame;
import io.muster.transport.Lane;
import io.muster.transport.LinkMux;
import io.muster.transport.TrafficCounters;
import java.io.IOException;
import java.lang.foreign.ValueLayout;
import java.nio.ByteBuffer;
import java.nio.channels.ByteChannel;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Two links on connections in memory, which lose whatever is on its way when they are reset. */
class TcpLinkTest {
  private final End one = new End();
  private final End other = new End();
  private final List<ByteBuffer> pipes = new ArrayList<>();
  private int connections;

  private static final class End {
    final TcpLink link = new TcpLink(() -> {});
    final LinkMux mux = LinkMux.on(link);
    final Lane lane = mux.openLane(0, new TrafficCounters(), new BufferPool());
    int sent;
    int received;

    End() {
      lane.allowSending();
    }

    /** A frame's length and last byte follow from its number. */
    boolean send() {
      Frame frame = lane.claimPulled(0, lengthOf(sent), 0, sent, 0);
      if (frame != null) {
        frame
            .segment()
            .set(ValueLayout.JAVA_BYTE, frame.offset() + frame.length() - 1, (byte) sent++);
        lane.commit();
      }
      return frame != null;
    }

    boolean receive() {
      Frame frame = lane.peek();
      if (frame != null) {
        assertThat(frame.sequence()).isEqualTo(received);
        assertThat(frame.toByteArray()).hasSize(lengthOf(received)).endsWith((byte) received++);
        lane.release();
      }
      assertThat(mux.fault()).isNull();
      return frame != null;
    }
  }

  private static int lengthOf(int frame) {
    return frame % 3 == 0 ? 1 + frame % 50 : Frame.MAX_PAYLOAD_BYTES - frame % 1000;
  }

  /** One end of a connection. It fails once there is a later connection. */
  private final class Socket implements ByteChannel {
    private final int number = connections;
    private final ByteBuffer out;
    private final ByteBuffer in;

    Socket(ByteBuffer out, ByteBuffer in) {
      this.out = out;
      this.in = in;
    }

    @Override
    public int read(ByteBuffer room) throws IOException {
      int bytes = move(in.flip(), room);
      in.compact();
      return bytes;
    }

    @Override
    public int write(ByteBuffer bytes) throws IOException {
      return move(bytes, out);
    }

    private int move(ByteBuffer from, ByteBuffer to) throws IOException {
      if (!isOpen()) {
        throw new IOException("Connection reset");
      }
      int bytes = Math.min(from.remaining(), to.remaining());
      to.put(from.slice(from.position(), bytes));
      from.position(from.position() + bytes);
      return bytes;
    }

    @Override
    public boolean isOpen() {
      return number == connections;
    }

    @Override
    public void close() {}
  }

  private void connect(int capacity) {
    connections++;
    pipes.clear();
    pipes.addAll(List.of(ByteBuffer.allocate(capacity), ByteBuffer.allocate(capacity)));
    one.link.connect(new Socket(pipes.get(0), pipes.get(1)), () -> {});
    other.link.connect(new Socket(pipes.get(1), pipes.get(0)), () -> {});
    one.mux.onConnected();
    other.mux.onConnected();
  }

  private void deliverAll() {
    for (int quiet = 0; quiet < 100; quiet++) {
      one.mux.flush();
      other.mux.flush();
      if (one.receive() || other.receive()) {
        quiet = 0;
      }
    }
    assertThat(List.of(one.received, other.received)).containsExactly(other.sent, one.sent);
  }

  @AfterEach
  void close() {
    one.link.close();
    other.link.close();
  }

  @ParameterizedTest(name = "seed {0}")
  @ValueSource(longs = {1, 2, 3, 4, 5, 6})
  void everyFrameArrivesOnceAndInOrderThroughResetsAtAnyByte(long seed) {
    Random random = new Random(seed);
    connect(100_000);
    for (int i = 0; i < 10_000; i++) {
      End end = random.nextBoolean() ? one : other;
      switch (random.nextInt(100) == 0 ? -1 : random.nextInt(3)) {
        case -1 -> {
          connections++;
          var _ = end.send() && end.receive();
          connect(random.nextBoolean() ? 1 + random.nextInt(20) : random.nextInt(500_000));
        }
        case 0 -> end.send();
        case 1 -> end.receive();
        default -> end.mux.flush();
      }
    }
    connect(100_000);
    deliverAll();
    assertThat(one.received).isGreaterThan(200);
  }

  @Test
  void twoEndsThatHaveBothFilledTheirBuffersStillAcknowledge() {
    connect(16 << 20);
    for (int round = 0; round < 2; round++) {
      int before = one.sent;
      while (one.send() || other.send()) {
        assertThat(one.sent - before).as("frames that were never acknowledged").isLessThan(500);
      }
      assertThat(one.sent - before).isGreaterThan(300);
      deliverAll();
    }
  }

  @Test
  void acknowledgementsThatAreReadBeforeTheBytesAreSentAgainStillFreeThem() {
    connect(10_000_000);
    while (one.send()) {
      one.mux.flush();
    }
    while (other.receive()) {
      other.mux.flush();
    }
    connect(10_000_000);
    other.mux.flush();
    assertThat(one.receive()).isFalse();
    deliverAll();
    assertThat(one.send()).isTrue();
  }

  @Test
  void aReceiverSeesThatBytesHaveVanishedWithoutAnError() {
    connect(100_000);
    one.send();
    deliverAll();
    assertThat(other.link.isStalled(one.link.writtenBytes())).isFalse();
    assertThat(other.link.isStalled(one.link.writtenBytes())).isFalse();
    one.send();
    one.mux.flush();
    pipes.getFirst().clear();
    assertThat(other.link.isStalled(one.link.writtenBytes())).isTrue();
    connect(100_000);
    deliverAll();
  }

  @Test
  void aPeerThatResumesBeyondWhatHasComeFailsTheLink() {
    connect(100);
    pipes.getFirst().putLong(64);
    assertThat(other.lane.peek()).isNull();
    assertThat(other.mux.fault()).contains("resumes at 64");
  }

  /** TLS counts nothing as written until the socket has taken a whole batch of records. */
  @Test
  void aConnectionThatTakesNothingIsFoundStalled() {
    connections++;
    one.link.connect(new Socket(ByteBuffer.allocate(Long.BYTES), ByteBuffer.allocate(0)), () -> {});
    other.link.connect(new Socket(ByteBuffer.allocate(0), ByteBuffer.allocate(0)), () -> {});
    assertThat(one.send()).isTrue();
    assertThat(one.link.flush()).isFalse();

    other.link.isStalled(0);
    assertThat(other.link.isStalled(one.link.writtenBytes())).isTrue();
  }
}
