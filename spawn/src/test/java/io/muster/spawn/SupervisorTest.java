package io.muster.spawn;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.core.internal.MembershipFile;
import io.muster.spawn.LaunchSpec.Slots;
import io.muster.transport.wire.Secret;
import java.net.URI;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The supervisor's decisions. The ranks are shell scripts, which connect to nothing. */
class SupervisorTest {
  /** One rank of a group whose other ranks are on other hosts, and so may be running. */
  private static final Slots ONE_OF_FOUR = new Slots(2, 1, 4);

  /** Rank 1 fails, and the others run until they are stopped. */
  private static final String RANK_1_FAILS = "[ $RANK = 1 ] && exit 3; exec sleep 600";

  private final List<String> log = new ArrayList<>();
  private LocalRendezvous hosted;
  private int maxRestarts;
  private boolean failFast;

  /** Returns the exit status of the failure that the supervisor reports. */
  private Optional<Integer> run(Slots slots, String script) throws Exception {
    URI unused = URI.create("tcp://127.0.0.1:1");
    LaunchSpec spec = new LaunchSpec(List.of("sh", "-c", script), slots, unused, Map.of(), true);
    try (Job job = new Job()) {
      return new Supervisor(job, spec, hosted, maxRestarts, failFast, log::add)
          .run()
          .map(RankProcess::status);
    }
  }

  @Test
  void aJobWithoutFailuresReportsNothing() throws Exception {
    assertThat(run(Slots.all(3), "true")).isEmpty();
    assertThat(log).isEmpty();
  }

  @Test
  void byDefaultEveryRankRunsToItsEnd() throws Exception {
    assertThat(run(Slots.all(2), "exit 3")).contains(3);
    assertThat(log).hasSize(2);
    assertThat(log.getFirst()).endsWith("status 3; the others go on.");
    assertThat(log.getLast()).endsWith("status 3.");
  }

  @Test
  void failFastStopsTheOthers() throws Exception {
    failFast = true;
    assertThat(run(Slots.all(3), RANK_1_FAILS)).contains(3);
    assertThat(log).singleElement().asString().matches("rank 1 .*; stopping the others.");
  }

  @Test
  void aFailureBeforeTheGroupIsFoundedStopsTheOthers() throws Exception {
    maxRestarts = 5;
    try (LocalRendezvous rendezvous = new LocalRendezvous(Secret.random())) {
      hosted = rendezvous;
      assertThat(run(Slots.all(2), RANK_1_FAILS)).contains(3);
    }
    assertThat(log).singleElement().asString().endsWith("; stopping the others.");
  }

  @Test
  void aRestartedRankIsAJoinerForItsSlotAndMakesTheFailureGood() throws Exception {
    maxRestarts = 1;
    assertThat(run(ONE_OF_FOUR, "[ \"$RANK $MUSTER_JOINING\" = '2 1' ]")).isEmpty();
    assertThat(log).singleElement().asString().endsWith("restarting it as a joiner (1 of 1).");
  }

  @Test
  void restartsAreLimited() throws Exception {
    maxRestarts = 2;
    assertThat(run(ONE_OF_FOUR, "kill -KILL $$")).contains(137);
    assertThat(log).hasSize(3).allMatch(line -> line.contains("signal 9"));
    assertThat(log.get(1)).endsWith("(2 of 2).");
  }

  @Test
  void theLastRankIsNotRestartedBecauseNobodyCouldAdmitIt() throws Exception {
    maxRestarts = 1;
    assertThat(run(Slots.all(1), "exit 3")).contains(3);
    assertThat(log).singleElement().asString().endsWith("status 3.");
  }

  /**
   * Sets a script's {@code MembershipFile}: 1 stands for a member, and 2 for one that has closed.
   */
  private static String stage(int stage) {
    return "head -c " + stage + " /dev/zero > $" + MembershipFile.FOLDER_VARIABLE + "/$$; ";
  }

  @Test
  void aReplacementThatNobodyIsLeftToAdmitIsStoppedAndTheJobSucceeds(@TempDir Path folder)
      throws Exception {
    maxRestarts = 1;
    String script =
        "cd "
            + folder
            + "; if [ $MUSTER_JOINING ]; then touch started; exec sleep 600; fi; "
            + stage(1)
            + "[ $RANK = 1 ] && exit 3; until [ -e started ]; do sleep 0.01; done; "
            + stage(2);
    assertThat(run(Slots.all(2), script)).isEmpty();
    assertThat(log.getLast()).endsWith("before the replacement for rank 1 could join.");
  }

  @Test
  void aRankThatFailsAfterTheOthersHaveEndedFailsTheJob(@TempDir Path folder) throws Exception {
    maxRestarts = 1;
    String script =
        "cd "
            + folder
            + "; "
            + stage(2)
            + "if [ $RANK = 0 ]; then echo $$ > pid; exit; fi; until [ -s pid ] && ! kill -0 $(cat"
            + " pid) 2> /dev/null; do sleep 0.01; done; exit 3";
    assertThat(run(Slots.all(2), script)).contains(3);
  }

  @Test
  void aRankThatLeavesOnSigtermIsNotRestartedButOneThatDiesOfItIs() throws Exception {
    maxRestarts = 1;
    assertThat(run(Slots.all(2), stage(2) + "[ $RANK = 0 ] || exit 143")).isEmpty();
    assertThat(log).singleElement().asString().startsWith("rank 1 has left the group on SIGTERM");
    assertThat(run(Slots.all(2), stage(2) + "exit 143")).contains(143);
    assertThat(run(ONE_OF_FOUR, stage(1) + "[ $MUSTER_JOINING ] || exit 143")).isEmpty();
    assertThat(log.getLast()).endsWith("restarting it as a joiner (1 of 1).");
  }
}
