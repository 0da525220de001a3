package io.muster.launcher;

import static org.assertj.core.api.Assertions.assertThat;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.muster.elastic.Membership;
import io.muster.group.diagnostics.GroupCounters;
import io.muster.group.diagnostics.RankStatus;
import io.muster.transport.PeerAddress;
import java.util.List;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;

class JobStatusTest {
  private static final Membership FULL = membership(0, 10, 11, 12);

  /** Returns a membership of three slots. An incarnation of zero leaves its slot empty. */
  private static Membership membership(int round, long... incarnations) {
    SortedMap<Integer, PeerAddress> members = new TreeMap<>();
    for (int rank = 0; rank < incarnations.length; rank++) {
      if (incarnations[rank] != 0) {
        members.put(rank, PeerAddress.inMemory(incarnations[rank], 1));
      }
    }
    return new Membership(round, round, 0, 3, members);
  }

  private static RankStatus status(int rank, Membership membership, RankStatus.Wait... waits) {
    return new RankStatus(
        rank,
        membership,
        false,
        List.of("tcp"),
        List.of(waits),
        List.of(),
        List.of(),
        GroupCounters.ZERO,
        List.of());
  }

  private static RankStatus waiting(int rank, long millis, int forRank) {
    long waitedNs = TimeUnit.MILLISECONDS.toNanos(millis);
    return status(rank, FULL, new RankStatus.Wait("barrier()", waitedNs, List.of(forRank)));
  }

  private static String text(RankStatus... answers) {
    return new JobStatus(List.of(answers)).toText();
  }

  @Test
  void theStragglerIsAtTheEndOfAChainOfWaits() {
    assertThat(text(waiting(0, 900, 1), waiting(1, 900, 2), status(2, FULL)))
        .startsWith("epoch 0: 3 of 3 slots filled\nrank 0 at 127.0.0.1, over tcp\n")
        .containsPattern("now:  barrier\\(\\), waiting \\w+ for rank 2\n")
        .endsWith("\nstraggler: rank 2");
  }

  @Test
  void aShortWaitMakesNoStraggler() {
    assertThat(text(waiting(0, 499, 1), status(1, FULL))).endsWith("\nno straggler");
  }

  @Test
  void aCycleOfWaitsIsADeadlock() {
    assertThat(text(waiting(0, 900, 1), waiting(1, 900, 0), status(2, FULL)))
        .endsWith("no straggler: ranks 0, 1 wait for each other");
  }

  @Test
  void theNewestMembershipWinsAndAReplacedProcessIsIgnored() {
    assertThat(text(waiting(1, 900, 0), status(0, membership(2, 10, 21, 0))))
        .startsWith("epoch 2: 2 of 3 slots filled; empty: rank 2\n")
        .contains("rank 1 at 127.0.0.1 does not answer")
        .endsWith("\nno straggler");
  }

  @Test
  void jsonHasEveryMemberWhetherOrNotItAnswers() {
    String json = new JobStatus(List.of(waiting(0, 900, 2), status(1, FULL))).toJson();
    JsonObject job = JsonParser.parseString(json).getAsJsonObject();
    assertThat(job.get("stragglers")).hasToString("[2]");
    assertThat(job.getAsJsonArray("ranks").get(0).getAsJsonObject().get("current"))
        .hasToString("[{\"missing\":[2],\"operation\":\"barrier()\",\"waitedMs\":900}]");
    assertThat(job.getAsJsonArray("ranks").get(2))
        .hasToString("{\"rank\":2,\"address\":\"127.0.0.1\",\"answers\":false}");
  }

  private static RankStatus lately(int rank, int forRank, int percent, boolean steady) {
    List<RankStatus.PeerWaits> waits =
        List.of(new RankStatus.PeerWaits(forRank, 1, percent, steady));
    return new RankStatus(
        rank, FULL, false, List.of(), List.of(), List.of(), List.of(), GroupCounters.ZERO, waits);
  }

  @Test
  void aSteadilySlowRankIsNamedAndOneThatPassesTheWaitOnIsNot() {
    assertThat(text(lately(0, 1, 90, true), lately(1, 2, 88, true), lately(2, 0, 2, true)))
        .endsWith("  slow: others have lately waited for it 88% of the time\nstraggler: rank 2");
  }

  @Test
  void neitherTakingTurnsNorOneLongWaitMakesARankSlow() {
    assertThat(text(lately(0, 1, 45, true), lately(1, 0, 35, true))).endsWith("\nno straggler");
    assertThat(text(lately(0, 1, 90, false), status(1, FULL))).endsWith("\nno straggler");
  }
}
