package io.muster.elastic.rendezvous;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.spi.RendezvousStore;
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

class ServerRecordTest {
  private static final ServerRecord RECORD =
      new ServerRecord(InetAddress.ofLiteral("fd00::7"), 40_000, 17);
  private static final ServerRecord.Contents EMPTY = new ServerRecord.Contents(null, List.of());

  private final Signer signer = Secret.random().signer("notice");

  @Test
  void anotherSecretNeitherReadsNorDisplacesARecord() {
    Signer other = Secret.random().signer("notice");
    ServerRecord.Contents seenByOther =
        ServerRecord.Contents.parse(EMPTY.with(RECORD, signer), other);
    assertThat(seenByOther.own()).isNull();
    String both = seenByOther.with(new ServerRecord(InetAddress.getLoopbackAddress(), 1, 2), other);
    assertThat(ServerRecord.Contents.parse(both, signer).own()).isEqualTo(RECORD);
  }

  @Test
  void noDamagedRecordIsBelieved() {
    String text = EMPTY.with(RECORD, signer);
    for (int seed = 0; seed < 5000; seed++) {
      Random random = new Random(seed);
      int at = random.nextInt(text.length());
      String put =
          random.nextBoolean()
              ? ""
              : "" + "0123456789abcdef.:; \0\u00ff".charAt(random.nextInt(22));
      String damaged = text.substring(0, at) + put + text.substring(at + 1);
      assertThat(ServerRecord.Contents.parse(damaged, signer).own())
          .as("seed " + seed)
          .isEqualTo(damaged.equals(text) ? RECORD : null);
    }
  }

  @Test
  void aStoreNeverOutgrowsItsLimit() {
    String text = "";
    for (int job = 0; job < 50; job++) {
      Signer own = Secret.random().signer("notice");
      text = ServerRecord.Contents.parse(text, own).with(RECORD, own);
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
