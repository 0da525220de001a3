package io.muster.tests;

import static io.muster.tests.Fixtures.freePort;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.muster.GroupOptions;
import io.muster.ProcessGroup;
import io.muster.core.Outcome;
import io.muster.core.ReduceOp;
import io.muster.core.RendezvousException;
import io.muster.core.Tensor;
import io.muster.core.Work;
import io.muster.testing.LocalRanks;
import io.muster.transport.wire.Wire;
import java.io.DataOutputStream;
import java.io.IOException;
import java.net.InetAddress;
import java.net.NetworkInterface;
import java.net.ServerSocket;
import java.net.Socket;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.IntFunction;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class RendezvousTest {
  @TempDir Path folder;

  private final List<CompletableFuture<ProcessGroup>> started = new ArrayList<>();

  @AfterEach
  void closeAll() {
    started.forEach(group -> group.thenAccept(ProcessGroup::close).exceptionally(_ -> null).join());
  }

  private URI uri(String scheme) throws IOException {
    return scheme.equals("tcp")
        ? URI.create("tcp://127.0.0.1:" + freePort())
        : folder.resolve("meet").toUri();
  }

  private CompletableFuture<ProcessGroup> connect(URI uri, int rank, int size) {
    return connect(uri, rank, size, Duration.ofMinutes(1));
  }

  private CompletableFuture<ProcessGroup> connect(URI uri, int rank, int size, Duration timeout) {
    started.add(
        Fixtures.onThread(
            () ->
                ProcessGroup.connect(
                    GroupOptions.builder()
                        .rendezvous(uri)
                        .rank(rank)
                        .size(size)
                        .timeout(timeout)
                        .build())));
    return started.getLast();
  }

  @SafeVarargs
  @SuppressWarnings("varargs")
  private static void assertOneGroup(CompletableFuture<ProcessGroup>... ranks) {
    List<Work<Outcome>> barriers =
        Stream.of(ranks).map(group -> group.join().async().barrier()).toList();
    assertThat(barriers)
        .allSatisfy(barrier -> assertThat(barrier.await().contributors()).hasSize(ranks.length));
  }

  private static String failureOf(CompletableFuture<ProcessGroup> group) {
    return assertThatThrownBy(group::join)
        .cause()
        .isInstanceOf(RendezvousException.class)
        .actual()
        .getMessage();
  }

  @ParameterizedTest
  @ValueSource(strings = {"tcp", "file"})
  void rankZeroMayComeLast(String scheme) throws IOException {
    URI uri = uri(scheme);
    var two = connect(uri, 2, 3);
    var one = connect(uri, 1, 3);
    assertThatThrownBy(() -> one.get(500, TimeUnit.MILLISECONDS))
        .isInstanceOf(TimeoutException.class);
    assertOneGroup(connect(uri, 0, 3), one, two);
  }

  @ParameterizedTest
  @CsvSource({"tcp, 0", "tcp, 1", "file, 0"})
  void aDuplicateIsNamedAndDisturbsNobody(String scheme, int rank) throws IOException {
    URI uri = uri(scheme);
    var zero = connect(uri, 0, 2);
    var one = connect(uri, 1, 2);
    assertOneGroup(zero, one);
    assertThat(failureOf(connect(uri, rank, 2)))
        .contains("rank " + rank + " is a duplicate", uri.toString());
    assertOneGroup(zero, one);
  }

  @ParameterizedTest
  @ValueSource(strings = {"tcp", "file"})
  void sizesThatDisagreeAreNamedToBoth(String scheme) throws IOException {
    URI uri = uri(scheme);
    assertThat(List.of(connect(uri, 0, 2), connect(uri, 1, 3)))
        .allSatisfy(rank -> assertThat(failureOf(rank)).contains("as 2", "as 3", "WORLD_SIZE"));
  }

  @ParameterizedTest
  @ValueSource(strings = {"tcp", "file"})
  void aTimeOutNamesTheMissingRanks(String scheme) throws IOException {
    URI uri = uri(scheme);
    assertThat(
            List.of(
                connect(uri, 0, 4, Duration.ofSeconds(3)),
                connect(uri, 2, 4, Duration.ofSeconds(4))))
        .allSatisfy(rank -> assertThat(failureOf(rank)).contains("Missing: ranks 1, 3."));
  }

  @Test
  void aTimeOutWithoutAHostNamesRankZero() throws IOException {
    assertThat(failureOf(connect(uri("tcp"), 1, 2, Duration.ofMillis(300))))
        .contains("Missing: rank 0");
  }

  @ParameterizedTest
  @ValueSource(strings = {"", "HTTP/1.1 400 Bad Request"})
  void aTakenPortIsNamed(String answer) throws IOException {
    try (ServerSocket other = new ServerSocket(0, 5, InetAddress.getLoopbackAddress())) {
      var group = connect(URI.create("tcp://127.0.0.1:" + other.getLocalPort()), 0, 2);
      try (Socket socket = other.accept()) {
        socket.getOutputStream().write(answer.getBytes(StandardCharsets.US_ASCII));
        assertThat(failureOf(group))
            .contains("port " + other.getLocalPort() + " is taken", "MASTER_PORT");
      }
    }
  }

  @Test
  void anotherWireVersionIsNamed() throws IOException {
    try (ServerSocket other = new ServerSocket(0, 5, InetAddress.getLoopbackAddress())) {
      var group = connect(URI.create("tcp://127.0.0.1:" + other.getLocalPort()), 1, 2);
      try (Socket socket = other.accept()) {
        new DataOutputStream(socket.getOutputStream()).writeLong(Wire.greeting(false) + 1);
        assertThat(failureOf(group)).contains("wire version " + (Wire.VERSION + 1));
      }
    }
  }

  @Test
  void loopbackMayBeSpelledInAnyWay() throws IOException {
    assumeTrue(
        NetworkInterface.getByInetAddress(InetAddress.ofLiteral("::1")) != null, "needs IPv6");
    int port = freePort();
    assertOneGroup(
        connect(URI.create("tcp://localhost:" + port), 0, 3),
        connect(URI.create("tcp://[::1]:" + port), 1, 3),
        connect(URI.create("tcp://127.0.0.1:" + port), 2, 3));
  }

  @Test
  void aKilledJobsFileIsReplacedButOtherDataIsNot() throws IOException {
    URI uri = uri("file");
    Files.writeString(Path.of(uri), "my results");
    assertThat(failureOf(connect(uri, 0, 1))).contains("holds other data");
    assertThat(Path.of(uri)).hasContent("my results");

    Files.writeString(
        Path.of(uri), "muster-rendezvous 127.0.0.1 " + freePort() + " 0123456789abcdef\n");
    assertOneGroup(connect(uri, 0, 2), connect(uri, 1, 2));
    assertThat(failureOf(connect(folder.resolve("no/such").toUri(), 0, 1)))
        .contains("folder that exists");
  }

  @Test
  void twoJobsOnOneHostNeverMix() {
    CyclicBarrier allRunning = new CyclicBarrier(6);
    IntFunction<CompletableFuture<Boolean>> job =
        value ->
            Fixtures.onThread(
                () -> {
                  LocalRanks.threads(
                      3,
                      group -> {
                        allRunning.await();
                        for (int i = 0; i < 100; i++) {
                          int[] data = {value};
                          group.allReduce(Tensor.of(data), ReduceOp.SUM);
                          assertThat(data).containsExactly(3 * value);
                        }
                        allRunning.await();
                      });
                  return true;
                });
    CompletableFuture.allOf(job.apply(1), job.apply(100)).join();
  }
}
