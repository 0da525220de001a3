package io.muster.tests.state;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.ProcessGroup;
import io.muster.core.Tensor;
import io.muster.state.ElasticState;
import io.muster.testing.LocalRanks;
import io.muster.testing.RunningRanks;
import io.muster.tests.Fixtures;
import io.muster.tests.Shell;
import java.io.File;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** Checkpoints, as processes die and disks fill up. */
class SavingTest {
  private static final int VALUES = 1 << 21;

  @TempDir Path folder;

  private static ElasticState stateOf(ProcessGroup group, int[] first, int[] second) {
    return new ElasticState(group)
        .register("first", Tensor.of(first))
        .register("second", Tensor.of(second));
  }

  /** Saves after every step, until the given one. Every value is then the number of steps. */
  static final class Saver {
    public static void main(String[] args) {
      int[] first = new int[VALUES];
      int[] second = new int[VALUES];
      try (ProcessGroup group = ProcessGroup.connect()) {
        stateOf(group, first, second)
            .useCheckpoint(Path.of(args[0]), 1)
            .run(
                Long.parseLong(args[1]),
                _ -> {
                  Arrays.setAll(first, i -> first[i] + 1);
                  Arrays.setAll(second, i -> second[i] + 1);
                });
      }
    }
  }

  private Path checkpoint() {
    return folder.resolve("checkpoint.safetensors");
  }

  private void saveUpTo(int step) {
    LocalRanks.processes(1, Saver.class, checkpoint().toString(), "" + step);
  }

  private long loadWhole() {
    long[] step = new long[1];
    LocalRanks.threads(
        1,
        group -> {
          int[] first = new int[VALUES];
          int[] second = new int[VALUES];
          ElasticState state = stateOf(group, first, second);
          assertThat(state.load(checkpoint())).isTrue();
          step[0] = state.step();
          assertThat(
                  IntStream.concat(IntStream.of(first), IntStream.of(second))
                      .allMatch(value -> value == step[0]))
              .isTrue();
        });
    return step[0];
  }

  /** Returns the size of the largest file that is being written and is not among these, or -1. */
  private long pendingBytes(Set<File> old) {
    return pendingFiles().stream()
        .filter(file -> !old.contains(file))
        .mapToLong(File::length)
        .max()
        .orElse(-1);
  }

  private Set<File> pendingFiles() {
    return Set.of(folder.toFile().listFiles((_, name) -> name.endsWith(".part")));
  }

  private void killDuringSaves(int kills) {
    saveUpTo(1);
    Random random = new Random(kills);
    long last = 1;
    for (int kill = 0; kill < kills; kill++) {
      Set<File> old = pendingFiles();
      // Some kills wait for the whole length, and so come as the file is synced or renamed.
      long bytes = Math.min(8L * VALUES, 1 + random.nextLong(12L * VALUES));
      try (RunningRanks ranks = LocalRanks.start(1)) {
        ranks.runAll(Saver.class, checkpoint().toString(), "1000");
        while (pendingBytes(old) < bytes) {
          Thread.onSpinWait();
        }
        ranks.kill(0);
      }
      long step = loadWhole();
      assertThat(step).as("after kill %d", kill).isGreaterThanOrEqualTo(last);
      last = step;
    }
    saveUpTo((int) last + 1);
    assertThat(pendingFiles()).as("what the killed ones have left").isEmpty();
  }

  @Test
  void aKillDuringASaveLeavesAWholeCheckpoint() {
    killDuringSaves(4);
  }

  @Test
  @Tag("slow")
  @Timeout(900)
  void andSoDo200() {
    killDuringSaves(200);
  }

  @Test
  void aFullDiskLeavesTheLastCheckpoint() throws Exception {
    saveUpTo(1);
    try (Shell shell =
        new Shell(
            folder,
            Map.of(),
            "bash",
            "-c",
            "ulimit -f 12000; \"$0\" run -n 1 -cp \"$1\" \"$2\" checkpoint.safetensors 2",
            Shell.MUSTER,
            Fixtures.testClasses(),
            Saver.class.getName())) {
      assertThat(shell.finish(1))
          .contains("Cannot save the checkpoint", "File too large", "is still whole");
    }
    assertThat(loadWhole()).isEqualTo(1);
    assertThat(pendingFiles()).isEmpty();
  }

  @Test
  void theSafetensorsPackageOpensACheckpoint() throws Exception {
    String python = Fixtures.safetensorsPython();
    saveUpTo(3);
    Path script =
        Fixtures.CHECKOUT.resolve("tests/src/test/python/read_checkpoint.py").toAbsolutePath();
    try (Shell shell =
        new Shell(folder, Map.of(), python, script.toString(), checkpoint().toString())) {
      assertThat(shell.finish(0).lines())
          .containsExactly(
              "[('muster.checkpoint', '1'), ('muster.step', '3')]",
              "first int32 (2097152,) 3 3",
              "second int32 (2097152,) 3 3");
    }
  }
}
