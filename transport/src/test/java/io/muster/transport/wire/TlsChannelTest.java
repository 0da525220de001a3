package io.muster.transport.wire;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.ByteChannel;
import java.util.Arrays;
import java.util.Random;
import javax.net.ssl.SSLException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Two ends on one thread, joined by buffers that stand in for sockets. */
class TlsChannelTest {
  private static final Secret SECRET = Secret.random();

  /** Up to the position: what one end has written, and the other has not read. */
  private final ByteBuffer forth = ByteBuffer.allocate(100_000);

  private final ByteBuffer back = ByteBuffer.allocate(100_000);
  private TlsChannel dialler;
  private TlsChannel listener;

  private boolean hasAwaitedHeap;
  private int readsUntilHeapIsFull = Integer.MAX_VALUE;

  private final class End implements ByteChannel {
    private final ByteBuffer in;
    private final ByteBuffer out;

    End(ByteBuffer in, ByteBuffer out) {
      this.in = in;
      this.out = out;
    }

    private static int move(ByteBuffer from, ByteBuffer to) {
      int bytes = Math.min(from.remaining(), to.remaining());
      to.put(from.slice(from.position(), bytes));
      from.position(from.position() + bytes);
      return bytes;
    }

    @Override
    public int read(ByteBuffer target) {
      if (readsUntilHeapIsFull-- == 0) {
        throw new OutOfMemoryError();
      }
      int bytes = move(in.flip(), target);
      in.compact();
      return bytes;
    }

    @Override
    public int write(ByteBuffer source) {
      return move(source, out);
    }

    @Override
    public boolean isOpen() {
      return true;
    }

    @Override
    public void close() {}
  }

  private void connect(Secret ofDialler, Secret ofListener) throws IOException {
    dialler = new TlsChannel(new End(back, forth), ofDialler, true, () -> {});
    listener = new TlsChannel(new End(forth, back), ofListener, false, () -> hasAwaitedHeap = true);
    assertThat(dialler.shakeHands()).isFalse();
    assertThat(listener.shakeHands()).isFalse();
    assertThat(dialler.shakeHands()).isTrue();
    assertThat(listener.shakeHands()).isTrue();
  }

  @Test
  void bothEndsExportTheSameKeysAndAnotherConnectionOthers() throws IOException {
    connect(SECRET, SECRET.with(SECRET.reveal()));
    byte[] tag = dialler.exportKeys().sign(new byte[1]);
    assertThat(listener.exportKeys().verify(new byte[1], tag)).isTrue();

    back.clear();
    connect(SECRET, SECRET);
    assertThat(listener.exportKeys().verify(new byte[1], tag)).isFalse();
  }

  @Test
  void anEndWithAnotherSecretIsRefused() {
    assertThatThrownBy(() -> connect(SECRET, Secret.random()))
        .isInstanceOf(SSLException.class)
        .hasMessageContaining("does not have this process's secret");
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 2, 3, 4, 5})
  void whateverAWriteHasConsumedOneReadReturns(int seed) throws IOException {
    connect(SECRET, SECRET);
    if (seed % 2 == 0) {
      dialler.prepareForBulk();
      listener.prepareForBulk();
    }
    listener.write(ByteBuffer.allocate(1));
    dialler.read(ByteBuffer.allocate(2));
    Random random = new Random(seed);
    byte[] data = new byte[3_000_000];
    random.nextBytes(data);
    ByteBuffer source = ByteBuffer.wrap(data).limit(0);
    ByteBuffer target = ByteBuffer.allocate(data.length);

    while (target.position() < data.length) {
      source.limit(Math.min(data.length, source.limit() + random.nextInt(1 << random.nextInt(18))));
      dialler.write(source);
      if (random.nextInt(3) == 0) {
        target.limit(
            Math.min(data.length, target.position() + random.nextInt(1 << random.nextInt(19))));
        listener.read(target);
        assertThat(target.position())
            .isGreaterThanOrEqualTo(Math.min(target.limit(), source.position()));
      }
    }
    assertThat(Arrays.mismatch(target.array(), data)).isEqualTo(-1);
    assertThat(back.position()).as("the answers to updates of the keys").isPositive();
  }

  @ParameterizedTest
  @ValueSource(strings = {"altered", "replayed", "cut out"})
  void aRecordThatWasTamperedWithEndsTheStreamAfterTheBytesBeforeIt(String how) throws IOException {
    connect(SECRET, SECRET);
    dialler.write(ByteBuffer.wrap(new byte[] {1}));
    int recordBytes = forth.position();
    switch (how) {
      case "replayed" -> forth.put(forth.array(), 0, recordBytes);
      case "altered" -> {
        dialler.write(ByteBuffer.wrap(new byte[] {2}));
        forth.array()[recordBytes + 5] ^= 1;
      }
      default -> {
        dialler.write(ByteBuffer.wrap(new byte[] {2}));
        forth.position(recordBytes);
      }
    }
    dialler.write(ByteBuffer.wrap(new byte[] {3}));

    ByteBuffer target = ByteBuffer.allocate(50_000);
    assertThat(listener.read(target)).isEqualTo(1);
    assertThatThrownBy(() -> listener.read(target)).isInstanceOf(SSLException.class);
    assertThat(target.flip()).isEqualTo(ByteBuffer.wrap(new byte[] {1}));
  }

  @Test
  void aReadThatRunsOutOfMemoryCountsItsBytesAndBreaksTheConnection() throws IOException {
    connect(SECRET, SECRET);
    dialler.write(ByteBuffer.allocate(60_000));
    readsUntilHeapIsFull = 1;

    ByteBuffer target = ByteBuffer.allocate(60_000);
    assertThat(listener.read(target)).isPositive().isEqualTo(target.position());
    assertThat(hasAwaitedHeap).isTrue();
    assertThatThrownBy(() -> listener.read(target)).isInstanceOf(IOException.class);
    assertThatThrownBy(() -> listener.write(target)).isInstanceOf(IOException.class);
  }
}
