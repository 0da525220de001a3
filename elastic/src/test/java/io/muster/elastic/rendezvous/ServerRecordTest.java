package io.muster.elastic.rendezvous;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.transport.wire.Secret;
import io.muster.transport.wire.Signer;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.net.InetAddress;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;

class NoticeTest {
  private static final ServerRecord NOTICE =
      new ServerRecord(InetAddress.ofLiteral("fd00::7"), 40_000, 17);
  private static final ServerRecord.Sheet EMPTY = new ServerRecord.Sheet(null, List.of());

  private final Signer signer = Secret.random().signer("notice");

  @Test
  void anotherSecretNeitherReadsNorDisplacesANotice() {
    Signer other = Secret.random().signer("notice");
    ServerRecord.Sheet seenByOther = ServerRecord.Sheet.parse(EMPTY.with(NOTICE, signer), other);
    assertThat(seenByOther.own()).isNull();
    String both = seenByOther.with(new ServerRecord(InetAddress.getLoopbackAddress(), 1, 2), other);
    assertThat(ServerRecord.Sheet.parse(both, signer).own()).isEqualTo(NOTICE);
  }

  @Test
  void noDamagedNoticeIsBelieved() {
    String text = EMPTY.with(NOTICE, signer);
    for (int seed = 0; seed < 5000; seed++) {
      Random random = new Random(seed);
      int at = random.nextInt(text.length());
      String put =
          random.nextBoolean()
              ? ""
              : "" + "0123456789abcdef.:; \0\u00ff".charAt(random.nextInt(22));
      String damaged = text.substring(0, at) + put + text.substring(at + 1);
      assertThat(ServerRecord.Sheet.parse(damaged, signer).own())
          .as("seed " + seed)
          .isEqualTo(damaged.equals(text) ? NOTICE : null);
    }
  }

  @Test
  void aBoardNeverOutgrowsItsLimit() {
    String text = "";
    for (int job = 0; job < 50; job++) {
      Signer own = Secret.random().signer("notice");
      text = ServerRecord.Sheet.parse(text, own).with(NOTICE, own);
    }
    assertThat(text).hasSizeLessThan(RendezvousStore.MAX_BYTES);
  }

  @Test
  void torchsReplyIsCheckedBeforeItIsAllocated() {
    for (int seed = 0; seed < 2000; seed++) {
      Random random = new Random(seed);
      long length = 9 + (random.nextLong() >>> random.nextInt(64));
      byte[] reply = ByteBuffer.allocate(16).order(ByteOrder.LITTLE_ENDIAN).putLong(length).array();
      assertThatThrownBy(
              () -> TorchRendezvousStore.readString(new ByteArrayInputStream(reply)),
              "seed " + seed)
          .isInstanceOf(IOException.class)
          .hasMessageContaining(
              length >= 0 && length <= RendezvousStore.MAX_BYTES ? "hung up" : "the limit is 1024");
    }
  }
}
