package io.muster.tests;

import static io.muster.tests.Fixtures.eventually;
import static io.muster.tests.Fixtures.onThread;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.FailurePolicy;
import io.muster.GroupOptions;
import io.muster.ProcessGroup;
import io.muster.core.Message;
import io.muster.core.OperationTimeoutException;
import io.muster.core.RankFailedException;
import io.muster.core.ReduceOp;
import io.muster.core.RendezvousException;
import io.muster.core.Tensor;
import io.muster.core.View;
import io.muster.core.Work;
import java.io.IOException;
import java.lang.foreign.ValueLayout;
import java.net.URI;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Ranks that leave, join and extend a group. All are in this JVM, and the test holds each rank's
 * {@link ProcessGroup}, so it decides the order of their calls.
 */
class JoiningTest {
  @TempDir Path folder;

  private final List<ProcessGroup> opened = new CopyOnWriteArrayList<>();

  /** Sets the options that every rank of a test has. */
  private Consumer<GroupOptions.Builder> commonOptions = _ -> {};

  private URI uri;

  @BeforeEach
  void pickRendezvous() throws IOException {
    uri = URI.create("tcp://127.0.0.1:" + Fixtures.freePort());
  }

  @AfterEach
  void closeAll() {
    opened.forEach(ProcessGroup::close);
  }

  private CompletableFuture<ProcessGroup> connect(Consumer<GroupOptions.Builder> ownOptions) {
    GroupOptions.Builder builder =
        GroupOptions.builder().rendezvous(uri).timeout(Duration.ofMinutes(1));
    commonOptions.andThen(ownOptions).accept(builder);
    return onThread(
        () -> {
          ProcessGroup group = ProcessGroup.connect(builder.build());
          opened.add(group);
          return group;
        });
  }

  private List<ProcessGroup> foundGroup(int size) {
    var connecting =
        IntStream.range(0, size)
            .mapToObj(rank -> connect(options -> options.rank(rank).size(size)))
            .toList();
    return new ArrayList<>(connecting.stream().map(CompletableFuture::join).toList());
  }

  /**
   * Makes a call on every rank, and checks that all get the same result or the same exception.
   * Returns that result or exception.
   */
  private static Object onAll(List<ProcessGroup> groups, Function<ProcessGroup, Object> call) {
    var calls =
        groups.stream()
            .map(group -> onThread(() -> call.apply(group)).exceptionally(Throwable::getCause))
            .toList();
    List<Object> results = calls.stream().map(CompletableFuture::join).toList();
    assertThat(results).map(Object::toString).containsOnly(results.getFirst().toString());
    return results.getFirst();
  }

  /** Runs a checked all-reduce on every rank, and returns its contributors or its exception. */
  private static Object contributors(List<ProcessGroup> groups) {
    return onAll(
        groups,
        group -> {
          int[] bits = {1 << group.rank()};
          List<Integer> ranks = group.allReduce(Tensor.of(bits), ReduceOp.SUM).contributors();
          assertThat(bits[0]).isEqualTo(ranks.stream().mapToInt(rank -> 1 << rank).sum());
          assertThat(group.view().active()).isEqualTo(ranks);
          return ranks;
        });
  }

  private static void admitUntil(List<ProcessGroup> members, List<Integer> expected)
      throws Exception {
    eventually(
        "they are admitted", () -> onAll(members, ProcessGroup::admitWaiting).equals(expected));
  }

  @ParameterizedTest
  @ValueSource(strings = {"tcp", "file"})
  void rankZeroAndItsRendezvousCanBeReplaced(String scheme) throws Exception {
    uri = scheme.equals("tcp") ? uri : folder.toUri();
    ProcessGroup host = connect(options -> options.rank(0).size(1)).join();
    var newcomers =
        Stream.of(1, 2).map(rank -> connect(options -> options.rank(rank).size(3))).toList();
    host.extendTo(3);
    List<ProcessGroup> members =
        new ArrayList<>(newcomers.stream().map(CompletableFuture::join).toList());
    host.close();
    assertThat(contributors(members)).isEqualTo(List.of(1, 2));

    ProcessGroup joiner = connect(options -> options.rank(0).size(3).joining(true)).join();
    assertThat(joiner.isMember()).isFalse();
    assertThat(onAll(members, ProcessGroup::admitWaiting)).isEqualTo(List.of());
    var joined = onThread(joiner::join);
    admitUntil(members, List.of(0));
    assertThat(joined.join()).containsExactly(0);
    members.add(joiner);
    assertThat(contributors(members)).isEqualTo(List.of(0, 1, 2));
  }

  @Test
  void aJoinerWithoutARankGetsTheLowestEmptySlotOrANewOne() throws Exception {
    List<ProcessGroup> members = foundGroup(3);
    members.remove(1).close();
    for (int slot : new int[] {1, 3}) {
      ProcessGroup joiner = connect(options -> options.joining(true)).join();
      assertThat(joiner.rank()).isEqualTo(-1);
      var joined = onThread(joiner::join);
      admitUntil(members, List.of(slot));
      assertThat(joined.join()).containsExactly(slot).containsExactly(joiner.rank());
      members.add(joiner);
    }
    assertThat(contributors(members)).isEqualTo(List.of(0, 1, 2, 3));
    assertThat(onAll(members, ProcessGroup::size)).isEqualTo(4);
  }

  @Test
  void joinersMayFillAnExtensionAndRecoverRanksGivesASlotToOneWithoutARank() {
    List<ProcessGroup> members = foundGroup(2);
    members.removeLast().close();
    List<ProcessGroup> joiners =
        List.of(
            connect(options -> options.joining(true)).join(),
            connect(options -> options.rank(2).size(3).joining(true)).join());
    var joins = joiners.stream().map(joiner -> onThread(joiner::join)).toList();
    members.getFirst().extendTo(3);
    members.getFirst().recoverRanks(1, 2);
    assertThat(joins).allSatisfy(joined -> assertThat(joined.join()).containsExactly(1, 2));
    members.addAll(joiners);
    assertThat(contributors(members)).isEqualTo(List.of(0, 1, 2));
  }

  @Test
  void beforeItJoinsAJoinersCollectivesCoverItAlone() {
    foundGroup(1);
    ProcessGroup joiner = connect(options -> options.joining(true).rank(1).size(3)).join();
    int[] all = {9, 9, 9};
    assertThat(joiner.allGather(Tensor.of(new int[] {5}), Tensor.of(all)).contributors())
        .containsExactly(1);
    assertThat(all).containsExactly(0, 5, 0);
    int[] own = new int[1];
    joiner.reduceScatter(Tensor.of(all), Tensor.of(own), ReduceOp.AVG);
    assertThat(own).containsExactly(5);
    assertThat(joiner.allGatherBytes(new byte[] {4})).containsOnlyKeys(1);
    assertThatThrownBy(() -> joiner.subgroup(List.of(1))).hasMessageContaining("join()");
  }

  @Test
  void aSubgroupNeverReadmitsButCanBeMadeAgain() throws Exception {
    List<ProcessGroup> members = foundGroup(3);
    List<ProcessGroup> old =
        members.stream().map(group -> group.subgroup(List.of(0, 1, 2))).toList();
    members.removeLast().close();
    CompletableFuture<ProcessGroup> joining =
        connect(options -> options.joining(true).rank(2))
            .thenApplyAsync(
                group -> {
                  group.join();
                  return group;
                });
    assertThat(contributors(members)).isEqualTo(List.of(0, 1));
    admitUntil(members, List.of(2));
    members.add(joining.join());

    assertThat(contributors(old.subList(0, 2))).isEqualTo(List.of(0, 1));
    assertThat(
            contributors(members.stream().map(group -> group.subgroup(List.of(0, 1, 2))).toList()))
        .isEqualTo(List.of(0, 1, 2));
  }

  @Test
  void aJoinerForAFilledSlotIsRefused() throws Exception {
    List<ProcessGroup> members = foundGroup(2);
    var joined = onThread(connect(options -> options.rank(1).size(2).joining(true)).join()::join);
    eventually(
        "it is refused",
        () -> onAll(members, ProcessGroup::admitWaiting).equals(List.of()) && joined.isDone());
    assertThatThrownBy(joined::join)
        .cause()
        .isInstanceOf(RendezvousException.class)
        .hasMessageContaining("duplicate");
    assertThat(contributors(members)).isEqualTo(List.of(0, 1));
  }

  @Test
  void aJoinerNeverFoundsAGroup() {
    var joiner =
        connect(options -> options.rank(0).size(1).joining(true).timeout(Duration.ofMillis(300)));
    assertThatThrownBy(joiner::join)
        .cause()
        .isInstanceOf(RendezvousException.class)
        .hasMessageContaining("never founds");
  }

  @Test
  void aMessageNeverReachesAReplacement() throws Exception {
    List<ProcessGroup> members = foundGroup(2);
    ProcessGroup zero = members.getFirst();
    zero.send(Tensor.of(new int[] {1}), 1);
    members.getLast().send(Tensor.of(new int[] {10}), 0);
    members.removeLast().close();

    ProcessGroup joiner = connect(options -> options.rank(1).size(2).joining(true)).join();
    var joined = onThread(joiner::join);
    zero.recoverRanks(1);
    assertThat(joined.join()).containsExactly(1);
    zero.send(Tensor.of(new int[] {2}), 1);
    joiner.send(Tensor.of(new int[] {20}), 0);

    Tensor received = Tensor.of(new int[3]);
    joiner.recv(received.slice(0, 1), 0);
    zero.recv(received.slice(1, 1), 1);
    zero.recv(received.slice(2, 1), 1);
    assertThat(received.segment().toArray(ValueLayout.JAVA_INT)).containsExactly(2, 10, 20);
  }

  @Test
  void newcomersMayComeBeforeTheFoundersAndBeSentToAtOnce() {
    var newcomer = connect(options -> options.rank(2).size(3));
    List<ProcessGroup> members = foundGroup(2);
    members.getFirst().extendTo(3);
    assertThat(members.getFirst().view()).isEqualTo(new View(0, 3, List.of(0, 1)));
    assertThatThrownBy(() -> members.getFirst().extendTo(2))
        .isInstanceOf(IllegalArgumentException.class);
    Work<Message> early = members.getFirst().isend(Tensor.of(new int[] {7}), 2);
    members.getLast().extendTo(3);

    members.add(newcomer.join());
    int[] data = new int[1];
    members.getLast().recv(Tensor.of(data), 0);
    assertThat(data).containsExactly(7);
    assertThat(early.await().count()).isOne();
    assertThat(contributors(members)).isEqualTo(List.of(0, 1, 2));
  }

  @Test
  void aMissingNewcomerTimesOutOnceAndItsSlotStaysJoinable() throws Exception {
    commonOptions = options -> options.timeout(Duration.ofSeconds(4));
    List<ProcessGroup> members = foundGroup(2);
    members.forEach(group -> group.extendTo(4));
    var newcomer = connect(options -> options.rank(2).size(4).timeout(Duration.ofMinutes(1)));
    eventually(
        "the newcomer is connected", () -> members.stream().allMatch(group -> group.peerState(2)));

    Object failure = onAll(members, ProcessGroup::barrier);
    assertThat(((OperationTimeoutException) failure).missing()).containsExactly(3);
    assertThatThrownBy(newcomer.join()::barrier).hasToString(failure.toString());
    members.add(newcomer.join());
    assertThat(contributors(members)).isEqualTo(List.of(0, 1, 2));

    var joined = onThread(connect(options -> options.joining(true)).join()::join);
    admitUntil(members, List.of(3));
    assertThat(joined.join()).containsExactly(3);
  }

  @Test
  void underThrowOneCollectiveThrowsAndTheNextRuns() {
    commonOptions = options -> options.onFailure(FailurePolicy.THROW);
    List<ProcessGroup> members = foundGroup(3);
    members.remove(1).close();
    assertThat(((RankFailedException) contributors(members)).ranks()).containsExactly(1);
    assertThat(contributors(members)).isEqualTo(List.of(0, 2));
  }

  @Test
  void aBroadcastWhoseRootHasGoneThrows() {
    List<ProcessGroup> members = foundGroup(3);
    members.removeFirst().close();
    for (int i = 0; i < 2; i++) {
      assertThat(
              ((RankFailedException)
                      onAll(members, group -> group.broadcast(Tensor.of(new int[1]), 0)))
                  .ranks())
          .containsExactly(0);
    }
    assertThat(
            onAll(
                members,
                group -> {
                  int[] data = {group.rank()};
                  group.broadcast(Tensor.of(data), 2);
                  return data[0];
                }))
        .isEqualTo(2);
  }
}
