package io.muster.transport;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import io.muster.transport.wire.Wire;
import io.muster.transport.wire.WireException;
import java.net.InetAddress;
import java.util.Arrays;
import java.util.Map;
import org.junit.jupiter.api.Test;

class WireTest {
  @Test
  void anotherVersionIsRefusedByName() {
    assertThatThrownBy(() -> Wire.checkGreeting(Wire.greeting(false) + 1, false))
        .isInstanceOf(WireException.WrongVersion.class)
        .hasMessageContaining("wire version " + (Wire.VERSION + 1))
        .hasMessageContaining("same Muster release");
  }

  @Test
  void lengthsAreCheckedBeforeTheyAreAllocated() {
    byte[] huge = new Encoder().putInt(Integer.MAX_VALUE).toByteArray();
    assertThatThrownBy(() -> new Decoder(huge).getBytes(Integer.MAX_VALUE))
        .isInstanceOf(WireException.class);
    assertThatThrownBy(() -> new Decoder(huge).getRanks()).isInstanceOf(WireException.class);
    assertThatThrownBy(() -> Wire.checkLength(-1)).isInstanceOf(WireException.class);
  }

  @Test
  void anAddressSurvivesTheWireAndNoPartOfOneDoes() {
    PeerAddress address =
        new PeerAddress(
            -5,
            InetAddress.ofLiteral("::1"),
            65535,
            7,
            9,
            11,
            CpuSet.ofFirst(200),
            Map.of("ipc", "folder", "udp", ""));
    Encoder out = new Encoder();
    address.encode(out);
    byte[] bytes = out.toByteArray();
    assertThat(PeerAddress.decode(new Decoder(bytes))).isEqualTo(address);
    for (int length = 0; length < bytes.length; length++) {
      Decoder part = new Decoder(Arrays.copyOf(bytes, length));
      assertThatThrownBy(() -> PeerAddress.decode(part)).isInstanceOf(WireException.class);
    }
  }
}
