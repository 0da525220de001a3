package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.GroupOptions;
import io.muster.ProcessGroup;
import io.muster.core.RendezvousException;
import io.muster.elastic.rendezvous.RendezvousSchemes;
import java.io.IOException;
import java.net.URI;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Ranks that are started again with the options that they first had. */
class AutoJoiningTest {
  @TempDir Path folder;
  private final List<CompletableFuture<ProcessGroup>> started = new ArrayList<>();
  private URI uri;

  @AfterEach
  void closeAll() {
    started.forEach(group -> group.thenAccept(ProcessGroup::close).exceptionally(_ -> null).join());
  }

  private void meetAt(String scheme) throws IOException {
    uri =
        scheme.equals("tcp")
            ? URI.create("tcp://127.0.0.1:" + Fixtures.freePort())
            : folder.resolve("meet").toUri();
  }

  private CompletableFuture<ProcessGroup> connect(int rank, int size, boolean auto) {
    GroupOptions options =
        GroupOptions.builder()
            .rendezvous(uri)
            .rank(rank)
            .size(size)
            .autoJoining(auto)
            .timeout(Duration.ofMinutes(1))
            .build();
    started.add(Fixtures.onThread(() -> ProcessGroup.connect(options)));
    return started.getLast();
  }

  private List<ProcessGroup> found(int size, boolean auto) {
    List<ProcessGroup> all =
        IntStream.range(0, size).mapToObj(rank -> connect(rank, size, auto)).toList().stream()
            .map(CompletableFuture::join)
            .collect(Collectors.toList());
    assertThat(all).allMatch(ProcessGroup::isMember);
    return all;
  }

  private static void crash(ProcessGroup group) throws Exception {
    HostFaults.throwIntoControlThread(group, new LinkageError("a crash"));
    Fixtures.eventually("it has crashed", () -> !group.isMember());
    group.close();
  }

  private static void admit(ProcessGroup joiner, List<ProcessGroup> members) {
    assertThat(joiner.isMember()).isFalse();
    CompletableFuture<List<Integer>> joined = Fixtures.onThread(joiner::join);
    members.stream()
        .map(
            member ->
                Fixtures.onThread(
                    () -> {
                      member.recoverRanks(joiner.rank());
                      return true;
                    }))
        .toList()
        .forEach(CompletableFuture::join);
    assertThat(joined.join()).containsExactly(joiner.rank());
  }

  @ParameterizedTest
  @ValueSource(strings = {"tcp", "file"})
  void eachRankRejoinsInTurnAndAllFoundAnewTogether(String scheme) throws Exception {
    meetAt(scheme);
    List<ProcessGroup> ranks = found(3, true);
    for (int rank = 0; rank < 3; rank++) {
      crash(ranks.remove(rank));
      ProcessGroup replacement = connect(rank, 3, true).join();
      admit(replacement, ranks);
      ranks.add(rank, replacement);
    }
    for (ProcessGroup rank : ranks) {
      crash(rank);
    }
    assertThat(found(3, true)).allMatch(group -> group.view().epoch() == 0);
  }

  @ParameterizedTest
  @ValueSource(strings = {"tcp", "file"})
  void theOnlyFounderJoinsTheRanksThatHaveJoinedIt(String scheme) throws Exception {
    meetAt(scheme);
    ProcessGroup founder = found(1, true).getFirst();
    ProcessGroup further = connect(1, 1, true).join();
    admit(further, List.of(founder));
    crash(founder);
    admit(connect(0, 1, true).join(), List.of(further));
  }

  @Test
  void aReplacementWaitsForItsPredecessorToLeave() throws Exception {
    meetAt("tcp");
    List<ProcessGroup> ranks = found(2, false);
    ProcessGroup early = connect(1, 2, true).join();
    CompletableFuture<List<Integer>> joined = Fixtures.onThread(early::join);
    // A third joiner's admission is a decision, which refuses whoever wants a slot that is taken.
    admit(connect(2, 2, true).join(), ranks);
    started.getLast().join().close();
    ranks.get(1).close();
    ranks.getFirst().recoverRanks(1);
    assertThat(joined.join()).containsExactly(1);
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1})
  void withoutItARestartedRankIsToldWhatToSet(int rank) throws Exception {
    meetAt("tcp");
    crash(found(2, false).get(rank));
    assertThatThrownBy(connect(rank, 2, false)::join)
        .cause()
        .isInstanceOf(RendezvousException.class)
        .hasMessageContainingAll("already running", "MUSTER_JOINING=auto");
  }

  @Test
  void joinFailsSoonIfTheGroupEndsTogetherWithItsRendezvous() throws Exception {
    meetAt("tcp");
    ProcessGroup founder = connect(0, 1, false).join();
    GroupOptions options =
        GroupOptions.builder()
            .rendezvous(uri)
            .rank(1)
            .size(2)
            .autoJoining(true)
            .failureTimeout(Duration.ofMillis(500))
            .build();
    try (ProcessGroup late = ProcessGroup.connect(options)) {
      founder.close();
      assertThatThrownBy(late::join)
          .isInstanceOf(RendezvousException.class)
          .hasMessageContaining("the group has ended");
    }
  }

  @Test
  void anEvictedRankDoesNotKeepTheOthersFromFoundingAnew() throws Exception {
    meetAt("tcp");
    List<ProcessGroup> ranks = found(2, true);
    ranks.getFirst().evict(1, "a test");
    Fixtures.eventually("it is evicted", () -> !ranks.get(1).isMember());
    ranks.getFirst().close();
    var _ = connect(0, 2, true);
    assertThatThrownBy(ranks.get(1)::join)
        .isInstanceOf(RendezvousException.class)
        .hasMessageContaining("the group has ended");
    ranks.get(1).close();
    assertThat(connect(1, 2, true).join().isMember()).isTrue();
  }

  static final class Joins {
    public static void main(String[] args) {
      try (ProcessGroup group = ProcessGroup.connect()) {
        System.out.println("joined with " + group.join());
      }
    }
  }

  @Test
  void aRestartedLauncherFindsTheSurvivorThatHasTakenItsPortOver() throws Exception {
    meetAt("tcp");
    List<ProcessGroup> ranks = found(2, false);
    crash(ranks.getFirst());
    Fixtures.eventually("rank 1 hosts it", () -> RendezvousSchemes.isOccupied(uri));
    try (Shell launcher =
        new Shell(
            folder,
            Map.of("MUSTER_JOINING", "auto", "MUSTER_GRACEPERIOD", "1s"),
            Shell.MUSTER,
            "run",
            "-n",
            "1",
            "--nnodes",
            "2",
            "--node-rank",
            "0",
            "--rendezvous",
            uri.toString(),
            "-cp",
            Fixtures.testClasses(),
            Joins.class.getName())) {
      ranks.get(1).recoverRanks(0);
      assertThat(launcher.finish(0)).contains("joined with [0]", "MUSTER_GRACEPERIOD is ignored");
    }
  }
}
