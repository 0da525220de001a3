package io.muster.transport;

import static org.assertj.core.api.Assertions.assertThat;

import java.lang.foreign.ValueLayout;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

class PortTest {
  private final MemoryLink link = new MemoryLink();
  private final Port port = Port.on(link);
  private final List<Long> delivered = new ArrayList<>();

  @BeforeEach
  void listen() {
    port.deliverTo(frame -> delivered.add(frame.number()));
  }

  @Test
  void neitherKindOfFrameHoldsUpTheOther() {
    send(FrameType.EAGER, 1);
    send(FrameType.RESULT, 2);
    send(FrameType.EAGER, 3);
    send(FrameType.RESULT, 4);

    assertThat(port.peek().number()).isEqualTo(2);
    assertThat(port.poll(false)).isFalse();
    assertThat(delivered).containsExactly(1L);
    assertThat(port.poll(true) && port.poll(false)).isTrue();
    assertThat(delivered).containsExactly(1L, 3L);

    assertThat(port.peek().number()).isEqualTo(2);
    port.release();
    assertThat(port.peek().number()).isEqualTo(4);
  }

  @Test
  void aLostFrameBreaksThePort() {
    send(FrameType.RESULT, 1);
    send(FrameType.RESULT, 2);
    assertThat(link.peek(new Frame())).isTrue();
    link.release();

    assertThat(port.peek()).isNull();
    assertThat(port.fault()).contains("frame 1 came where 0 was due");
  }

  @Test
  void anOversizedFrameBreaksThePort() {
    Frame frame = port.claim(FrameType.RESULT, 0);
    frame.segment().set(ValueLayout.JAVA_SHORT_UNALIGNED, 2, (short) -1);
    port.commit();

    assertThat(port.peek()).isNull();
    assertThat(port.fault()).contains("65535 bytes; the limit is");
  }

  private void send(FrameType type, long number) {
    port.claim(type, Long.BYTES).number(number);
    port.commit();
  }
}
