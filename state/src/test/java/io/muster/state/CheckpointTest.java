package io.muster.state;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.ProcessGroup;
import io.muster.core.Tensor;
import io.muster.testing.LocalRanks;
import io.muster.testing.RunningRanks;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class CheckpointTest {
  @TempDir Path folder;

  private static ElasticState stateOf(ProcessGroup group, float[] weights) {
    return new ElasticState(group).register("weights", Tensor.of(weights));
  }

  /** Two ranks saved it. It must never be written again. */
  @Test
  void aCheckpointOfFormat1Loads() throws Exception {
    Path file = Path.of(CheckpointTest.class.getResource("/checkpoint-v1.safetensors").toURI());
    LocalRanks.threads(
        3,
        group -> {
          float[] weights = new float[3];
          long[] counter = new long[1];
          double[] shard = new double[2];
          ElasticState state =
              stateOf(group, weights)
                  .register("größe", Tensor.of(counter))
                  .registerShard("moments", Tensor.of(shard));
          assertThat(state.load(file)).isTrue();
          assertThat(state.step()).isEqualTo(7);
          assertThat(weights).containsExactly(1.5f, -2, 3);
          assertThat(counter).containsExactly(1L << 40);
          assertThat(shard).containsExactly(2 * group.rank(), 2 * group.rank() + 1);
        });
  }

  @Test
  void whatCannotBeLoadedIsRefusedOnEveryRankAndChangesNothing() throws Exception {
    Path saved = folder.resolve("new folder/saved");
    LocalRanks.threads(1, group -> stateOf(group, new float[] {1, 2, 3}).save(saved));
    String text = Files.readString(saved, StandardCharsets.ISO_8859_1);
    Map<String, String> messages = new HashMap<>();
    Map.of(
            "\"weights\" is FLOAT32[2], but FLOAT32[3] in the file", text,
            "\"weights\" is missing from the file", text.replace("weights", "weighty"),
            "format 9, and this release reads format 1",
                text.replace("checkpoint\":\"1", "checkpoint\":\"9"),
            "not a checkpoint of Muster's", text.replace("muster.", "master."),
            "weights", text.substring(0, text.length() - 1))
        .forEach((message, content) -> messages.put(content, message));
    Path file = folder.resolve("file");
    for (Map.Entry<String, String> each : messages.entrySet()) {
      Files.writeString(file, each.getKey(), StandardCharsets.ISO_8859_1);
      LocalRanks.threads(
          2,
          group -> {
            float[] weights = {7, 8};
            ElasticState state = stateOf(group, weights);
            assertThatThrownBy(() -> state.load(file))
                .isInstanceOf(IllegalArgumentException.class)
                .hasMessageContaining(each.getValue());
            assertThat(state.load(folder.resolve("none"))).isFalse();
            assertThat(weights).containsExactly(7, 8);
          });
    }
  }

  @Test
  void aSaveThatFailsThrowsOnEveryRank() throws Exception {
    Path file = Files.createFile(folder.resolve("a file")).resolve("checkpoint");
    LocalRanks.threads(
        2,
        group -> {
          ElasticState state = new ElasticState(group).registerShard("part", Tensor.of(new int[5]));
          assertThatThrownBy(() -> state.save(file))
              .isInstanceOf(IOException.class)
              .hasMessageContaining("Cannot save the checkpoint");
          group.barrier();
        });
  }

  /** Steps until it is asked to stop. */
  static final class Endless {
    public static void main(String[] args) {
      try (ProcessGroup group = ProcessGroup.connect()) {
        ElasticState state = stateOf(group, new float[3]).useCheckpoint(Path.of(args[0]), 0);
        boolean done =
            state.run(
                Long.MAX_VALUE,
                step -> {
                  if (step == 5) {
                    System.out.println("under way");
                  }
                });
        System.out.println("stopped at " + state.step() + " " + done);
      }
    }
  }

  @Test
  void ranksThatArePreemptedOneAfterAnotherSaveAndLeaveAtOneStep() throws Exception {
    Path file = folder.resolve("c");
    try (RunningRanks ranks =
        LocalRanks.start(2, options -> options.gracePeriod(Duration.ofMinutes(1)))) {
      ranks.runAll(Endless.class, file.toString());
      ranks.awaitOutput(1, "under way");
      Set<Long> steps = new HashSet<>();
      for (int rank : new int[] {1, 0}) {
        ranks.terminate(rank);
        String line = ranks.awaitOutput(rank, "stopped at");
        assertThat(line).endsWith(" " + ElasticState.savedStep(file) + " false");
        steps.add(ElasticState.savedStep(file));
      }
      assertThat(steps).hasSize(1);
    }
  }

  @Test
  void aLinkToAFileThatDoesNotExistYetStaysALink() throws IOException {
    Path link = Files.createSymbolicLink(folder.resolve("link"), Path.of("target"));
    LocalRanks.threads(1, group -> new ElasticState(group).save(link));

    assertThat(link).isSymbolicLink();
    assertThat(ElasticState.savedStep(folder.resolve("target"))).isZero();
  }

  @Test
  void aFlippedBitIsRefused() {
    Path file = folder.resolve("flipped");
    LocalRanks.threads(
        1,
        group -> {
          float[] values = {0, 0};
          ElasticState state = new ElasticState(group).register("values", Tensor.of(values));
          state.save(file);
          byte[] bytes = Files.readAllBytes(file);
          bytes[bytes.length - 1] ^= 0x40;
          Files.write(file, bytes);

          assertThatThrownBy(() -> state.load(file))
              .isInstanceOf(IOException.class)
              .hasMessageContaining("is damaged");
          assertThat(values).containsOnly(0);
        });
  }
}
