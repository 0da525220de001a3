package io.muster.tests.sim;

import io.muster.elastic.Decision;
import io.muster.elastic.Membership;
import io.muster.elastic.MessageType;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.LongSupplier;

/** Checks the promises that no single rank can see. */
final class Checker {
  private record EndedCall(SimProcess process, int order, String call, String summary) {}

  final Map<String, Long> counts = new TreeMap<>();

  final List<Long> admissionsNs = new ArrayList<>();

  private final Map<String, String> decisions = new HashMap<>();
  private final List<EndedCall> endedCalls = new ArrayList<>();
  private final Map<SimProcess, Integer> memberAfter = new HashMap<>();
  private final List<Runnable> finalChecks = new ArrayList<>();

  private final LongSupplier clock;
  private byte[] lastDecision;

  Checker(LongSupplier clock) {
    this.clock = clock;
  }

  static void require(boolean condition, String violation) {
    if (!condition) {
      throw new AssertionError(violation);
    }
  }

  void count(String what) {
    counts.merge(what, 1L, Long::sum);
  }

  /** One group: no round is ever decided in two ways. */
  void onControlMessage(byte[] message) {
    int start = typeIndex(message);
    boolean isDecision =
        message[start] == MessageType.DECISION.ordinal()
            || message[start] == MessageType.WELCOME.ordinal();
    if (isDecision && !Arrays.equals(message, lastDecision)) {
      lastDecision = message;
      Decision decision = decisionIn(message, start);
      String round =
          "round "
              + decision.membership().round()
              + " "
              + HexFormat.of().formatHex(message, 0, start);
      String first = decisions.putIfAbsent(round, describe(decision));
      require(
          first == null || first.equals(describe(decision)), round + " was decided in two ways");
      if (first == null && !decision.admitted().isEmpty()) {
        admissionsNs.add(clock.getAsLong());
      }
      if (first == null) {
        count((start == 0 ? "decisions " : "subgroup decisions ") + decision.verdict());
      }
    }
  }

  /** Only a welcome has the addresses of old members. Any will do for those. */
  private static Decision decisionIn(byte[] message, int start) {
    int body = start + 1 + (message[start] == MessageType.WELCOME.ordinal() ? 0 : Integer.BYTES);
    return Decision.decode(
        new Decoder(Arrays.copyOfRange(message, body, message.length)),
        _ -> PeerAddress.inMemory(0, 0));
  }

  private static String describe(Decision decision) {
    Membership next = decision.membership();
    return Arrays.asList(
            next.epoch(),
            next.generation(),
            next.size(),
            next.ranks(),
            decision.admitted().stream().map(next::address).toList(),
            decision.firstUndecided(),
            HexFormat.of().formatHex(decision.retainedResult()),
            decision.verdict(),
            decision.message(),
            decision.blamed(),
            decision.admitted(),
            decision.evictions(),
            decision.revocation())
        .toString();
  }

  /** Returns where a message's own type is: after the key, if it is a subgroup's. */
  static int typeIndex(byte[] message) {
    return message[0] == MessageType.SUBGROUP.ordinal() ? 1 + Long.BYTES + Integer.BYTES : 0;
  }

  int decisions() {
    return decisions.size();
  }

  void onEnded(SimProcess process, String call, String summary) {
    endedCalls.add(new EndedCall(process, endedCalls.size(), call, summary));
  }

  /** Returns how many calls have ended so far, in all processes. */
  int endedCalls() {
    return endedCalls.size();
  }

  /** A collective of the root group has succeeded that was started after this many endings. */
  void onMemberAfter(SimProcess process, int endedCalls) {
    memberAfter.put(process, endedCalls);
  }

  void atEnd(Runnable check) {
    finalChecks.add(check);
  }

  /**
   * One outcome: a collective has ended alike on all ranks that stayed members. Those are the ones
   * that succeeded in a later one and, if nobody can have been dropped alive, those that left in
   * good order.
   */
  void finish(boolean leaversStayed) {
    finalChecks.forEach(Runnable::run);
    Map<String, EndedCall> first = new HashMap<>();
    for (EndedCall ended : endedCalls) {
      if (memberAfter.getOrDefault(ended.process, 0) > ended.order
          || (leaversStayed && ended.process.program.left)) {
        EndedCall other = first.computeIfAbsent(ended.call, _ -> ended);
        if (!other.summary.equals(ended.summary)) {
          throw new AssertionError(
              "%s ended in two ways:%n  %s: %s%n  %s: %s"
                  .formatted(
                      ended.call, other.process, other.summary, ended.process, ended.summary));
        }
      }
    }
  }
}
