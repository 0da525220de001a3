package io.muster.transport;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.core.memory.BufferPool;
import java.lang.foreign.ValueLayout;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.LongStream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

class LinkMuxTest {
  private static final int PULLED = 1;
  private static final int PUSHED = 1 | Frame.PUSHED;

  private final LoopbackLink link = new LoopbackLink(new BufferPool());
  private final LinkMux mux = LinkMux.on(link);
  private final Lane lane = mux.openLane(0, new TrafficCounters(), new BufferPool());
  private final Lane other = mux.openLane(7, new TrafficCounters(), new BufferPool());
  private final List<Long> delivered = new ArrayList<>();

  @BeforeEach
  void listen() {
    lane.deliverTo(frame -> delivered.add(frame.number()), 0);
    lane.allowSending();
    other.allowSending();
  }

  @Test
  void neitherKindOfFrameHoldsUpTheOther() {
    send(PUSHED, 1);
    send(PULLED, 2);
    send(PUSHED, 3);
    send(PULLED, 4);

    assertThat(lane.peek().number()).isEqualTo(2);
    assertThat(lane.poll(false)).isFalse();
    assertThat(delivered).containsExactly(1L);
    assertThat(lane.poll(true) && lane.poll(false)).isTrue();
    assertThat(delivered).containsExactly(1L, 3L);

    assertThat(lane.peek().number()).isEqualTo(2);
    lane.release();
    assertThat(lane.peek().number()).isEqualTo(4);
  }

  @Test
  void onlyAFrameThatHasNotBeenSeenNeedsADutyCycle() {
    assertThat(mux.needsDutyCycle()).isFalse();

    send(PULLED, 1);
    mux.flush();
    assertThat(mux.needsDutyCycle()).isTrue();
    assertThat(mux.needsDutyCycle()).as("a frame that is left waiting").isFalse();
    assertThat(lane.peek().number()).isEqualTo(1);
  }

  @Test
  void aFrameThatIsNotFlushedNeedsADutyCycle() {
    send(PUSHED, 1);
    mux.drain();
    assertThat(mux.needsDutyCycle()).isTrue();

    mux.flush();
    assertThat(mux.needsDutyCycle()).isFalse();
  }

  @Test
  void aClaimThatFoundNoRoomAsksForOneDutyCycleEvenIfItIsNeverRepeated() {
    while (lane.claimPulled(PULLED, Frame.MAX_PAYLOAD_BYTES, 0, 0, 0) != null) {
      lane.commit();
    }
    mux.flush();
    assertThat(lane.peek()).isNotNull();

    assertThat(mux.needsDutyCycle()).isTrue();
    assertThat(mux.needsDutyCycle()).as("once the sender has given up").isFalse();

    assertThat(lane.claimPulled(PULLED, Frame.MAX_PAYLOAD_BYTES, 0, 0, 0)).isNull();
    assertThat(mux.needsDutyCycle()).as("while it keeps trying").isTrue();
  }

  @Test
  void theUnexpectedQueueTakesAsManyFramesAsItPromisesAndLosesNoneBeyond() {
    for (int i = 0; i <= Lane.MAX_UNEXPECTED_FRAMES; i++) {
      send(PULLED, i);
      assertThat(mux.poll()).isEqualTo(i < Lane.MAX_UNEXPECTED_FRAMES);
    }
    for (int i = 0; i <= Lane.MAX_UNEXPECTED_FRAMES; i++) {
      assertThat(lane.peek().number()).isEqualTo(i);
      lane.release();
    }
  }

  @Test
  void eachClassOfFrameHasItsOwnTypeCodes() {
    List<Integer> pushedTypes = new ArrayList<>();
    lane.deliverTo(frame -> pushedTypes.add(frame.type()), 0);
    lane.claimPushed(127, 0, 0, 0);
    lane.commit();
    lane.claimPulled(127, 0, 0, 0, 0);
    lane.commit();

    assertThat(lane.peek().type()).isEqualTo(127);
    assertThat(lane.peek().isPushed()).isFalse();
    assertThat(pushedTypes).containsExactly(127);
  }

  @Test
  void noGroupHoldsUpAnotherAndAClosedOnesFramesAreDropped() {
    send(other, PULLED, 0, 1);
    send(PULLED, 2);
    assertThat(lane.peek().number()).isEqualTo(2);
    lane.release();
    assertThat(other.peek().number()).isEqualTo(1);
    other.release();

    send(other, PULLED, 0, 3);
    send(PULLED, 4);
    other.close();
    assertThat(lane.peek().number()).isEqualTo(4);
    assertThat(other.peek()).isNull();
  }

  @Test
  void framesOfAbandonedRoundsCannotFillTheUnexpectedQueue() {
    for (int round = 0; round < 1000; round++) {
      other.beginRound(round);
      send(other, PULLED, round, round);
      assertThat(mux.poll()).isTrue();
    }
    assertThat(other.peek().number()).isEqualTo(999);
  }

  @Test
  void messagesOfAnEarlierGenerationAreDroppedAndThoseOfALaterOneWait() {
    lane.deliverTo(frame -> delivered.add(frame.number()), 2);
    LongStream.of(1, 2, 3).forEach(round -> send(lane, PUSHED, (int) round, round));
    mux.drain();
    assertThat(delivered).containsExactly(2L);

    lane.deliverTo(frame -> delivered.add(frame.number()), 3);
    mux.drain();
    assertThat(delivered).containsExactly(2L, 3L);
  }

  @Test
  void aLostFrameFailsTheLink() {
    send(PULLED, 1);
    send(PULLED, 2);
    assertThat(link.peek(new Frame())).isTrue();
    link.release();

    assertThat(lane.peek()).isNull();
    assertThat(mux.fault()).contains("frame 1 came where 0 was due");
  }

  @Test
  void anOversizedFrameFailsTheLink() {
    Frame frame = mux.claim(PULLED, 0);
    mux.commit();
    frame.segment().set(ValueLayout.JAVA_SHORT_UNALIGNED, 2, (short) -1);

    assertThat(lane.peek()).isNull();
    assertThat(mux.fault()).contains("65535 bytes; the limit is");
  }

  private void send(int type, long number) {
    send(lane, type, 0, number);
  }

  private static void send(Lane lane, int type, int round, long number) {
    lane.claimPulled(type, Long.BYTES, round, 0, 0).number(number);
    lane.commit();
  }

  @Test
  void aParkedLaneThatWaitsForItsLinkIsWoken() {
    LinkMux opening = LinkMux.unused();
    Lane waiting = opening.openLane(0, new TrafficCounters(), new BufferPool());
    AtomicBoolean woken = new AtomicBoolean();
    waiting.allowSending();
    waiting.wakeBy(() -> woken.set(true));
    waiting.prepare();
    waiting.setParked(true);

    opening.attach(link);
    opening.pollForParkedLanes();

    assertThat(woken).isTrue();
  }
}
