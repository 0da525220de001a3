package io.muster.tests.sim;

import io.muster.elastic.Decision;
import io.muster.elastic.Topic;
import io.muster.transport.wire.Decoder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/** Checks the promises that no single rank can see. */
final class Checker {
  private record Ending(
      SimProcess process, long sequence, String summary, RuntimeException failure) {}

  final Map<String, Long> tally = new TreeMap<>();

  private final Map<Integer, byte[]> decisions = new HashMap<>();
  private final List<Ending> endings = new ArrayList<>();
  private final Map<SimProcess, Long> lastSuccess = new HashMap<>();
  private final List<Runnable> finalChecks = new ArrayList<>();

  static void require(boolean condition, String violation) {
    if (!condition) {
      throw new AssertionError(violation);
    }
  }

  void count(String what) {
    tally.merge(what, 1L, Long::sum);
  }

  /** One group: no round is ever decided in two ways. */
  void onControlMessage(byte[] message) {
    if (message[0] == Topic.DECISION.ordinal()) {
      Decision decision =
          Decision.decode(new Decoder(Arrays.copyOfRange(message, 1, message.length)));
      byte[] first = decisions.putIfAbsent(decision.roster().round(), message);
      require(
          first == null || Arrays.equals(first, message),
          "round " + decision.roster().round() + " was decided in two ways");
      if (first == null) {
        count("decisions " + decision.verdict());
      }
    }
  }

  void onEnded(SimProcess process, long sequence, String summary, RuntimeException failure) {
    count("collectives");
    if (sequence >= 0) {
      endings.add(new Ending(process, sequence, summary, failure));
      if (failure == null) {
        lastSuccess.put(process, sequence);
      }
    }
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
    Map<Long, Ending> first = new HashMap<>();
    for (Ending ending : endings) {
      if (lastSuccess.getOrDefault(ending.process, -1L) > ending.sequence
          || (leaversStayed && ending.process.program.left)) {
        Ending other = first.computeIfAbsent(ending.sequence, _ -> ending);
        if (!other.summary.equals(ending.summary)) {
          throw new AssertionError(
              "collective %d ended in two ways:%n  %s: %s%n  %s: %s"
                  .formatted(
                      ending.sequence,
                      other.process,
                      other.summary,
                      ending.process,
                      ending.summary));
        }
      }
    }
  }
}
