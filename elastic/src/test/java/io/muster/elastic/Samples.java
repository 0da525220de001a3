package io.muster.elastic;

import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.List;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;

/** Short ways to write the values that the tests of this package need. */
final class Samples {
  static final long MS = TimeUnit.MILLISECONDS.toNanos(1);
  static final long FAILURE_TIMEOUT_NS = 1000 * MS;

  private Samples() {}

  /** Returns the incarnation of a numbered process. A founder's number is its rank. */
  static long incarnation(int process) {
    return 100L + process;
  }

  static int processOf(long incarnation) {
    return (int) (incarnation - incarnation(0));
  }

  static PeerAddress address(int process) {
    return PeerAddress.inMemory(incarnation(process), 1);
  }

  static Membership membership(int size) {
    return Membership.founding(IntStream.range(0, size).mapToObj(Samples::address).toList());
  }

  /** Returns the report of a member that has not called its first unfinished collective. */
  static RankProgress idleAt(long firstUnfinished) {
    return new RankProgress(
        firstUnfinished,
        null,
        new byte[0],
        LossPolicy.CONTINUE,
        0,
        List.of(),
        null,
        List.of(),
        "is idle");
  }

  /** Returns the decision that keeps only these members, all of them idle at one collective. */
  static Decision keeping(Membership membership, long firstUnfinished, Integer... ranks) {
    SortedMap<Integer, RankProgress> reports = new TreeMap<>();
    List.of(ranks).forEach(rank -> reports.put(rank, idleAt(firstUnfinished)));
    return DecisionRule.decide(membership, reports);
  }

  static Candidate joiner(int process, int slot) {
    return new Candidate(address(process), slot, /* isWaiting= */ true, 0);
  }

  static Candidate newcomer(int process, int slot, int newSize) {
    return new Candidate(address(process), slot, /* isWaiting= */ false, newSize);
  }

  /** Numbers the values from zero, and leaves out the nulls. */
  @SafeVarargs
  static <T> SortedMap<Integer, T> byRank(T... values) {
    SortedMap<Integer, T> map = new TreeMap<>();
    for (int rank = 0; rank < values.length; rank++) {
      if (values[rank] != null) {
        map.put(rank, values[rank]);
      }
    }
    return map;
  }

  static Decoder read(Encoder message) {
    return new Decoder(message.toByteArray());
  }

  /** Returns a control message as its handler gets it, which is without its type. */
  static Decoder bodyOf(Encoder message) {
    Decoder decoder = read(message);
    var _ = decoder.getEnum(MessageType.class);
    return decoder;
  }
}
