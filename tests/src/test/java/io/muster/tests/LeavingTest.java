package io.muster.tests;

import static io.muster.tests.Fixtures.pattern;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowableOfType;

import io.muster.GroupOptions;
import io.muster.ProcessGroup;
import io.muster.Transport;
import io.muster.core.Message;
import io.muster.core.MusterException;
import io.muster.core.RankFailedException;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.Work;
import io.muster.testing.LocalRanks;
import java.io.IOException;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;
import java.util.concurrent.FutureTask;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** What becomes of a rank's operations, and of its resources, when it closes, exits or dies. */
class LeavingTest {
  @ParameterizedTest
  @EnumSource(Transport.class)
  void messagesCanBeReceivedAfterTheirSenderHasClosed(Transport transport) {
    CountDownLatch closed = new CountDownLatch(1);
    LocalRanks.threads(
        2,
        options -> options.transport(transport),
        group -> {
          int[] data = new int[4000];
          if (group.rank() == 0) {
            for (int i = 0; i < 40; i++) {
              group.isend(Tensor.of(pattern(data.length, i)), 1);
            }
            group.close();
            closed.countDown();
            assertThatThrownBy(group::barrier)
                .isInstanceOf(IllegalStateException.class)
                .hasMessageContaining("closed");
            return;
          }
          closed.await();
          for (int i = 0; i < 40; i++) {
            group.recv(Tensor.of(data), 0);
            assertThat(data).isEqualTo(pattern(data.length, i));
          }
          assertThat(
                  catchThrowableOfType(
                          RankFailedException.class, () -> group.recv(Tensor.of(data), 0))
                      .ranks())
              .containsExactly(0);
          assertThatThrownBy(() -> group.recv(Tensor.of(data), ProcessGroup.ANY_SOURCE))
              .isInstanceOf(RankFailedException.class);
          assertThatThrownBy(() -> group.send(Tensor.of(data), 0))
              .isInstanceOf(RankFailedException.class)
              .hasMessageContaining("has closed");
        });
  }

  @Test
  void closingFlushesALongSendAndEndsOtherWaits() {
    LocalRanks.threads(
        2,
        group -> {
          int[] data = pattern(1 << 20, group.rank());
          if (group.rank() == 0) {
            Work<Message> send = group.isend(Tensor.of(data), 1);
            Work<Message> receive = group.irecv(Tensor.of(new int[1]), 1);
            group.close();
            assertThat(send.await().count()).isEqualTo(data.length);
            assertThatThrownBy(receive::await)
                .isInstanceOf(MusterException.class)
                .hasMessageContaining("was closed");
          } else {
            group.recv(Tensor.of(data), 0);
            assertThat(data).isEqualTo(pattern(data.length, 0));
          }
        });
  }

  @ParameterizedTest
  @ValueSource(strings = {"auto", "ipc", "udp", "tcp"})
  void returningFromMainRightAfterACollectiveHarmsNobody(String transport) {
    LocalRanks.processes(3, Map.of("MUSTER_TRANSPORT", transport), NeverCloses.class);
  }

  static final class NeverCloses {
    public static void main(String[] args) {
      ProcessGroup group = ProcessGroup.connect();
      int[] data = pattern(1 << 20, group.rank());
      group.allReduce(Tensor.of(data), ReduceOp.MAX);
      assertThat(data).isEqualTo(pattern(1 << 20, 2));
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"auto", "ipc", "udp", "tcp"})
  void aDeathEndsWaitsAtOnce(String transport) {
    LocalRanks.processes(3, Map.of("MUSTER_TRANSPORT", transport), OneDies.class);
  }

  static final class OneDies {
    public static void main(String[] args) {
      try (ProcessGroup group = ProcessGroup.connect()) {
        int[] data = pattern(1 << 22, group.rank());
        Work<Message> receive = group.irecv(Tensor.of(new int[1]), 1);
        group.barrier();
        group.barrier();
        if (group.rank() == 1) {
          Runtime.getRuntime().halt(0);
        }
        assertThatThrownBy(receive::await)
            .isInstanceOf(RankFailedException.class)
            .hasMessageContaining("rank 1 has died");
        assertThat(group.allReduce(Tensor.of(data), ReduceOp.MIN).contributors())
            .containsExactly(0, 2);
        assertThat(data).isEqualTo(pattern(1 << 22, 0));
      }
    }
  }

  @ParameterizedTest
  @CsvSource({"tcp, 50", "file, 10"})
  void manyGroupsInARowAtOneRendezvousLeakNothing(String scheme, int cycles, @TempDir Path folder)
      throws IOException {
    URI uri =
        scheme.equals("tcp")
            ? URI.create("tcp://localhost:" + Fixtures.freePort())
            : folder.resolve("rendezvous").toUri();
    LocalRanks.processes(1, ConnectsRepeatedly.class, uri.toString(), "" + cycles);
    assertThat(folder).isEmptyDirectory();
  }

  /**
   * Forms and closes many groups, and checks for leaks. It runs in a process of its own, where
   * nothing else makes threads or file descriptors.
   */
  static final class ConnectsRepeatedly {
    public static void main(String[] args) throws Exception {
      connectAndClose(URI.create(args[0]), 1);
      long descriptors = descriptors();
      Set<Thread> threads = Thread.getAllStackTraces().keySet();

      connectAndClose(URI.create(args[0]), Integer.parseInt(args[1]));

      assertThat(descriptors()).isLessThanOrEqualTo(descriptors);
      assertThat(Thread.getAllStackTraces().keySet())
          .isSubsetOf(threads)
          .noneMatch(thread -> thread.getName().startsWith("muster"));
      assertThat(Fixtures.sharedMemoryOf(ProcessHandle.current().pid())).isEmpty();
      assertThat(Files.readString(Path.of("/proc/self/maps"))).doesNotContain("/dev/shm/muster");
    }

    private static void connectAndClose(URI uri, int cycles) throws Exception {
      List<FutureTask<Object>> ranks =
          IntStream.range(0, 3)
              .mapToObj(
                  rank ->
                      new FutureTask<>(
                          Executors.callable(
                              () -> {
                                for (int cycle = 0; cycle < cycles; cycle++) {
                                  try (ProcessGroup group =
                                      ProcessGroup.connect(
                                          GroupOptions.builder()
                                              .rank(rank)
                                              .size(3)
                                              .rendezvous(uri)
                                              .timeout(Duration.ofMinutes(1))
                                              .build())) {
                                    int[] sum = {cycle};
                                    group
                                        .async()
                                        .allReduce(Tensor.of(sum), ReduceOp.SUM)
                                        .future()
                                        .join();
                                    assertThat(sum).containsExactly(3 * cycle);
                                    assertThat(Thread.getAllStackTraces().keySet())
                                        .allMatch(
                                            thread ->
                                                thread.isDaemon()
                                                    || thread.getName().equals("main"));
                                  }
                                }
                              })))
              .toList();
      List<Thread> threads =
          ranks.stream().map(rank -> Thread.ofPlatform().daemon().start(rank)).toList();
      for (int rank = 0; rank < 3; rank++) {
        ranks.get(rank).get();
        threads.get(rank).join();
      }
    }

    private static long descriptors() throws IOException {
      try (Stream<Path> all = Files.list(Path.of("/proc/self/fd"))) {
        return all.count();
      }
    }
  }
}
