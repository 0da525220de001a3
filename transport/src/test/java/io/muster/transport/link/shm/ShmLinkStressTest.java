package io.muster.transport.link.shm;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.core.memory.BufferPool;
import io.muster.transport.Frame;
import io.muster.transport.Lane;
import io.muster.transport.LinkMux;
import io.muster.transport.PeerAddress;
import io.muster.transport.TrafficCounters;
import io.muster.transport.link.ShmBudget;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.StandardSocketOptions;
import java.nio.channels.Selector;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.nio.file.Path;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletionService;
import java.util.concurrent.ExecutorCompletionService;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;
import java.util.function.IntUnaryOperator;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The rings and the doorbell, with a real thread at each end of a link. */
class ShmLinkStressTest {
  /** A sleep that lasts this long has lost its wake-up. */
  private static final long LOST_MS = 20_000;

  private static final long STRESS_NS = TimeUnit.SECONDS.toNanos(1);
  private static final long LAST = -1;

  /** A prime, so that frames in a row and in the same place of two laps have different bytes. */
  private static final int PATTERNS = 251;

  private static final MemorySegment NOISE = noise();

  @TempDir Path folder;

  private interface Role {
    void play(End end) throws IOException;
  }

  @Test
  void framesOfEveryLengthArriveWholeAndInOrder() throws Exception {
    int lengths = Frame.MAX_PAYLOAD_BYTES + 1;
    // The stride shares no factor with the count, so it visits every length once.
    stream(lengths, i -> (int) (i * 7919L % lengths));
  }

  @Test
  void shortFramesLapTheRingManyTimes() throws Exception {
    stream(500_000, i -> i % 97);
  }

  /** Both ends poll, so that the reader is often at the record that the writer is filling. */
  private void stream(int frames, IntUnaryOperator lengthOf) throws Exception {
    run(
        writer -> {
          for (int i = 0; i < frames; i++) {
            Frame frame;
            while ((frame = writer.lane.claimPulled(0, lengthOf.applyAsInt(i), 0, i, ~i)) == null) {
              writer.pause();
            }
            frame.copyFrom(NOISE, i % PATTERNS);
            writer.lane.commit();
          }
        },
        reader -> {
          for (int i = 0; i < frames; i++) {
            Frame frame;
            while ((frame = reader.lane.peek()) == null) {
              reader.pause();
            }
            MemorySegment payload = frame.segment().asSlice(frame.offset(), frame.length());
            MemorySegment expected = NOISE.asSlice(i % PATTERNS, lengthOf.applyAsInt(i));
            if (frame.sequence() != i || frame.key() != ~i || payload.mismatch(expected) != -1) {
              throw new AssertionError("Frame " + i + " is damaged.");
            }
            reader.lane.release();
          }
        });
  }

  @Test
  void aFrameAlwaysWakesAReaderThatIsGoingToSleep() throws Exception {
    run(
        asker -> {
          long startNs = System.nanoTime();
          for (long i = 0; i < 100 || System.nanoTime() - startNs < STRESS_NS; i++) {
            asker.send(i, Long.BYTES);
            assertThat(asker.receive()).isEqualTo(i);
          }
          asker.send(LAST, Long.BYTES);
        },
        echo -> {
          for (long key; (key = echo.receive()) != LAST; ) {
            echo.send(key, Long.BYTES);
          }
        });
  }

  @Test
  void roomAlwaysWakesAWriterThatIsGoingToSleep() throws Exception {
    run(
        writer -> {
          long startNs = System.nanoTime();
          for (long i = 0; i < 100 || System.nanoTime() - startNs < STRESS_NS; i++) {
            writer.send(i, writer.random.nextInt(Frame.MAX_PAYLOAD_BYTES + 1));
          }
          writer.send(LAST, 0);
        },
        reader -> {
          for (long i = 0, key; (key = reader.receive()) != LAST; i++) {
            assertThat(key).isEqualTo(i);
          }
        });
  }

  /** Runs a role at each end of a new link, and throws the first failure of either. */
  private void run(Role first, Role second) throws Exception {
    Path forth = folder.resolve("forth");
    Path back = folder.resolve("back");
    int capacity = Ring.MIN_CAPACITY;
    Ring.create(forth, capacity).close();
    Ring.create(back, capacity).close();
    try (ServerSocketChannel server =
            ServerSocketChannel.open()
                .bind(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0));
        End one =
            new End(
                new Ring(forth, capacity),
                new Ring(back, capacity),
                SocketChannel.open(server.getLocalAddress()),
                1);
        End two = new End(new Ring(back, capacity), new Ring(forth, capacity), server.accept(), 2);
        ExecutorService threads = Executors.newFixedThreadPool(2)) {
      CompletionService<Void> ended = new ExecutorCompletionService<>(threads);
      var _ = ended.submit(one.playing(first));
      var _ = ended.submit(two.playing(second));
      try {
        ended.take().get();
        ended.take().get();
      } finally {
        threads.shutdownNow();
      }
    }
  }

  private static MemorySegment noise() {
    byte[] bytes = new byte[Frame.MAX_PAYLOAD_BYTES + PATTERNS];
    new Random(1).nextBytes(bytes);
    return MemorySegment.ofArray(bytes);
  }

  /** One end of a link, which sleeps in the steps that a rank takes. */
  private static final class End implements AutoCloseable {
    final Lane lane;
    final Random random;
    private final ShmLink link;
    private final LinkMux mux;
    private final Selector selector = Selector.open();

    End(Ring out, Ring in, SocketChannel doorbell, long seed) throws IOException {
      random = new Random(seed);
      PeerAddress nobody = PeerAddress.inMemory(1, 1);
      link = new ShmLink(out, in, nobody, new ShmBudget(0, 1, 1));
      link.connect(doorbell, () -> {});
      doorbell.setOption(StandardSocketOptions.TCP_NODELAY, true);
      doorbell.configureBlocking(false).register(selector, link.interest());
      mux = LinkMux.on(link);
      lane = mux.openLane(0, new TrafficCounters(), new BufferPool());
      lane.allowSending();
    }

    Callable<Void> playing(Role role) {
      return () -> {
        role.play(this);
        return null;
      };
    }

    void send(long key, int length) throws IOException {
      await(() -> lane.claimPulled(0, length, 0, 0, key) != null);
      lane.commit();
      mux.flush();
    }

    long receive() throws IOException {
      await(() -> lane.peek() != null);
      long key = lane.peek().key();
      lane.release();
      mux.flush();
      return key;
    }

    private void await(BooleanSupplier ready) throws IOException {
      while (!ready.getAsBoolean()) {
        // A random delay moves the start of the sleep across the peer's steps.
        for (int spins = random.nextInt(1 << random.nextInt(10)); spins > 0; spins--) {
          Thread.onSpinWait();
        }
        link.setAsleep(true);
        if (!ready.getAsBoolean()) {
          assertThat(selector.select(LOST_MS)).as("wake-ups").isPositive();
          selector.selectedKeys().clear();
          link.onReady();
        }
        link.setAsleep(false);
      }
    }

    @SuppressWarnings("ThreadPriorityCheck") // The other end may need this core.
    void pause() {
      if (mux.fault() != null || Thread.interrupted()) {
        throw new AssertionError("Gave up. The link's fault: " + mux.fault());
      }
      Thread.yield();
    }

    @Override
    public void close() throws IOException {
      selector.close();
      link.close();
    }
  }
}
