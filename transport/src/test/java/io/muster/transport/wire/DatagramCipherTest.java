package io.muster.transport.wire;

import static org.assertj.core.api.Assertions.assertThat;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;

class DatagramCipherTest {
  private final DatagramCipher sender = Sessions.of("link", true).datagrams(true);
  private final DatagramCipher receiver = Sessions.of("link", false).datagrams(false);

  private byte[] seal() {
    byte[] sealed = new byte[1 + DatagramCipher.OVERHEAD_BYTES];
    sender.seal(new byte[] {42}, 1, ByteBuffer.wrap(sealed));
    return sealed;
  }

  private static boolean opens(DatagramCipher cipher, byte[] sealed) {
    byte[] plain = new byte[1];
    return cipher.open(sealed, 0, sealed.length, plain) == 1 && plain[0] == 42;
  }

  @Test
  void datagramsPassOnceInAnyOrderWithinTheWindowAlsoAcrossAChangeOfKey() {
    byte[] old = seal();
    assertThat(opens(receiver, old)).isTrue();
    for (long i = 0; i < DatagramCipher.DATAGRAMS_PER_KEY - DatagramCipher.WINDOW / 2; i++) {
      seal();
    }
    List<byte[]> window = new ArrayList<>();
    while (window.size() < DatagramCipher.WINDOW) {
      window.add(seal());
    }
    Collections.shuffle(window, new Random(0));

    assertThat(window).allMatch(each -> opens(receiver, each));
    assertThat(window).noneMatch(each -> opens(receiver, each));
    assertThat(opens(receiver, old)).isFalse();
  }

  @Test
  void aDatagramCannotBeSentBackToItsSender() {
    assertThat(opens(Sessions.of("link", true).datagrams(false), seal())).isFalse();
  }
}
