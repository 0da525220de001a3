package io.muster.store.index;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Function;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** The index's commands, on nodes 1 and 2. */
class IndexStateTest {
  private final IndexState state = new IndexState(100, 0, _ -> {});
  private final long session;
  private long sequence;
  private long lastStamp;
  private long nowUs;

  IndexStateTest() {
    session = (long) run(null, IndexState::openSession);
    for (int node = 1; node <= 2; node++) {
      state.register(
          new NodeInfo(
              node,
              new InetSocketAddress(InetAddress.getLoopbackAddress(), node),
              node,
              "",
              1 << 20,
              false));
    }
  }

  private Ticket ticket(int slot) {
    return new Ticket(session, slot, ++sequence);
  }

  /** Returns the action's result, or null if it was not run. */
  private Object run(Ticket ticket, Function<IndexState, ?> action, Ticket... cancelled) {
    AtomicReference<Object> result = new AtomicReference<>();
    state.apply(
        new IndexCommand(
            CommandType.PUT,
            List.of(cancelled),
            ticket,
            _ -> {
              result.set(action.apply(state));
              return new Encoder();
            }),
        nowUs);
    return result.get();
  }

  private Entry entry(String key, boolean pinned, int... nodes) {
    return new Entry(
        key,
        Entry.Kind.BYTES,
        1,
        0,
        nodes.length,
        pinned,
        IntStream.of(nodes).mapToObj(node -> new ReplicaRef(node, 0, ++lastStamp)).toList());
  }

  private Entry put(String key, boolean pinned, int... nodes) {
    Entry entry = entry(key, pinned, nodes);
    assertThat(run(ticket(0), _ -> state.put(List.of(entry), true))).isEqualTo(List.of(true));
    return entry;
  }

  private List<Long> garbage() {
    return state.reconcile(new BlockReport(1, List.of(), List.of())).garbage().stream()
        .map(Garbage::stamp)
        .toList();
  }

  private static long stampOf(Entry entry) {
    return entry.copies().getFirst().stamp();
  }

  @Test
  void aRepeatedCommandGetsItsFirstAnswerAndChangesNothing() {
    byte[] put =
        IndexCommand.encode(
            CommandType.PUT,
            List.of(),
            ticket(1),
            new Encoder().putList(List.of(entry("a", false, 1)), Entry::encode).putBoolean(true));
    byte[] answer = state.apply(IndexCommand.decode(put), 0).answer();
    Entry later = put("a", false, 1);
    assertThat(state.apply(IndexCommand.decode(put), 0).answer()).isEqualTo(answer);
    assertThat(state.lookUp("a", IndexState.NO_USE)).isEqualTo(later);
  }

  @Test
  void aCommandThatComesAfterItsCancellationOrItsSessionsEndIsNotRun() {
    Ticket late = ticket(1);
    assertThat(run(ticket(0), _ -> "run", late)).isNotNull();
    assertThat(run(late, _ -> "run")).isNull();
    state.endSession(session);
    assertThat(run(ticket(2), _ -> "run")).isNull();
  }

  @Test
  void aNodeHearsThatABlockIsUnusedOnlyOnceItsTicketIsClosed() {
    Ticket ticket = ticket(0);
    Entry entry = entry("a", false, 1);
    BlockReport report =
        new BlockReport(
            1, List.of(), List.of(new BlockReport.Reserved(ticket, List.of(stampOf(entry), 999L))));
    assertThat(state.reconcile(report).closed()).isEmpty();
    run(ticket, _ -> state.put(List.of(entry), false));
    assertThat(state.reconcile(report).unused()).containsExactly(999L);
  }

  @Test
  void everyReadGetsAWholeLease() {
    put("a", false, 1);
    for (int read = 0; read < 100; read++, nowUs += 100_000) {
      run(null, _ -> state.lookUp("a", 5_000_000));
      nowUs += 4_999_999;
      assertThat(run(null, _ -> state.remove("a", false))).isEqualTo(RemoveResult.LEASED);
      nowUs -= 4_999_999;
    }
    nowUs += 5_500_000;
    assertThat(run(null, _ -> state.remove("a", false))).isEqualTo(RemoveResult.REMOVED);
  }

  @Test
  void theFirstPageOfEvictableCopiesSkipsAnyNumberOfPinnedAndLeasedOnes() {
    for (int i = 0; i < 20_000; i++) {
      String key = put("k" + i, i % 2 == 0, 1).key();
      run(null, _ -> state.lookUp(key, 1000));
    }
    Entry plain = put("plain", false, 1);
    assertThat(state.evictable(1, 0, 2).stamps()).containsExactly(stampOf(plain));
    nowUs += 1000;
    assertThat(((EvictionPage) run(null, _ -> state.evictable(1, 0, 2))).stamps())
        .containsExactly(2L, 4L);
    assertThat(state.evict(1, List.of(2L, 3L))).as("one is pinned").isFalse();
    assertThat(state.evict(1, List.of(2L))).isTrue();
    assertThat(state.counts()).isEqualTo(new IndexCounts(100, 20_000, 1, 0));
  }

  @Test
  void anOldVersionGoesWithItsLastReader() {
    Entry first = entry("w", false, 1);
    run(ticket(0), _ -> state.publish(new VersionId("m", 1), List.of(first)));
    Ticket closes = ticket(1);
    run(closes, _ -> state.holdLatest("m"));
    run(ticket(2), _ -> state.holdLatest("m"));
    assertThat(
            run(
                ticket(0),
                _ -> state.publish(new VersionId("m", 1), List.of(entry("w", false, 1))),
                closes))
        .isEqualTo(2L);
    assertThat(garbage()).isEmpty();
    assertThat(state.evictable(1, 0, 10)).isEqualTo(new EvictionPage(List.of(), 0, true));
    state.endSession(session);
    assertThat(garbage()).containsExactly(stampOf(first));
  }

  @Test
  void aLostNodeTakesOnlyLastCopiesAndTheirVersionsWithIt() {
    put("one", true, 2);
    Entry both = put("both", true, 1, 2);
    run(
        ticket(0),
        _ ->
            state.publish(
                new VersionId("m", 1), List.of(entry("here", false, 1), entry("there", false, 2))));
    state.unregister(2);
    assertThat(state.counts()).isEqualTo(new IndexCounts(100, 1, 0, 2));
    assertThat(state.latestNumber("m")).isZero();
    assertThat(state.underReplicated(0, 0).entries())
        .containsExactly(both.withCopies(both.copies().subList(0, 1)));
    assertThat(state.put(List.of(entry("late", false, 2)), true)).isEmpty();
  }

  @Test
  void aCopyOnANodeThatHasBegunToLeaveIsRefused() {
    ReplicaRef old = put("a", false, 1).copies().getFirst();
    state.markLeaving(1);
    assertThat(state.addCopies(List.of(old))).isTrue();
    state.markLeaving(2);
    assertThat(state.addCopies(List.of(old, new ReplicaRef(2, 0, 99)))).isFalse();
  }

  private static List<String> recordsOf(IndexState state) {
    List<String> records = new ArrayList<>();
    state.snapshot(record -> records.add(HexFormat.of().formatHex(record.toByteArray())));
    return records;
  }

  @Test
  void aSnapshotRestoresEverything() {
    put("replaced", false, 1);
    put("replaced", true, 1, 2);
    Entry plain = put("plain", false, 1);
    put("leased", false, 1);
    run(null, _ -> state.lookUp("leased", 1000));
    Entry old = entry("w", false, 1);
    run(ticket(0), _ -> state.publish(new VersionId("m", 7), List.of(old)));
    run(ticket(1), _ -> state.holdLatest("m"));
    run(ticket(0), _ -> state.publish(new VersionId("m", 1), List.of(entry("w", false, 2))));
    state.markLeaving(2);

    IndexState copy = new IndexState(0, 0, _ -> {});
    state.snapshot(record -> copy.restore(new Decoder(record.toByteArray())));
    assertThat(recordsOf(copy)).containsExactlyInAnyOrderElementsOf(recordsOf(state));
    assertThat(copy.evictable(1, 0, 10).stamps()).containsExactly(stampOf(plain));
    assertThat(copy.underReplicated(2, 0).entries()).hasSize(2);
    assertThat(copy.latestNumber("m")).isEqualTo(8);
    assertThat(copy.contentsOf(new VersionId("m", 7)).identity()).isEqualTo(stampOf(old));
    copy.endSession(session);
    assertThat(copy.contentsOf(new VersionId("m", 7))).isEqualTo(VersionContents.GONE);
  }
}
