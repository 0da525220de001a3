package io.muster.state.internal;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatCode;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.core.Tensor;
import io.muster.testing.LocalRanks;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.CancellationException;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class ReplicationTest {
  /** The first variable has been sent when the giver dies, and the second has not. */
  @Test
  void aHandoverStartsOverIfTheGiverDies() {
    LocalRanks.threads(
        3,
        group -> {
          int[] first = {group.rank()};
          int[] second = {group.rank()};
          Variable plain = Variable.of("second", Tensor.of(second));
          Variable fatal =
              new Variable() {
                @Override
                public TensorSpec spec() {
                  return plain.spec();
                }

                @Override
                public void read(Consumer<Tensor> reader) {
                  if (group.rank() == 0) {
                    throw new CancellationException();
                  }
                  plain.read(reader);
                }

                @Override
                public void write(Consumer<Tensor> writer) {
                  plain.write(writer);
                }
              };
          Replication replication =
              new Replication(group, () -> List.of(Variable.of("first", Tensor.of(first)), fatal));
          if (group.rank() == 0) {
            assertThatThrownBy(() -> replication.exchange(new byte[0], () -> 0))
                .isInstanceOf(CancellationException.class);
            return;
          }
          assertThat(replication.exchange(new byte[0], () -> 0)).as("broken off").isNull();
          assertThat(replication.exchange(new byte[0], () -> 0)).as("from rank 1").isNull();
          assertThat(replication.exchange(new byte[0], () -> 0)).containsOnlyKeys(1, 2);
          assertThat(List.of(first[0], second[0])).containsExactly(0, 1);
        });
  }

  @Test
  void aSaveThatWasOvertakenLeavesTheLaterCheckpoint(@TempDir Path folder) {
    Path file = folder.resolve("checkpoint");
    LocalRanks.threads(
        1,
        group -> {
          Replication later = new Replication(group, List::of);
          later.setStep(200);
          Variable plain = Variable.of("value", Tensor.of(new int[1]));
          AtomicBoolean overtakes = new AtomicBoolean(true);
          Variable slow =
              new Variable() {
                @Override
                public TensorSpec spec() {
                  return plain.spec();
                }

                @Override
                public void read(Consumer<Tensor> reader) {
                  assertThatCode(
                          () -> {
                            if (overtakes.getAndSet(false)) {
                              later.saveAlone(file);
                            }
                          })
                      .doesNotThrowAnyException();
                  plain.read(reader);
                }

                @Override
                public void write(Consumer<Tensor> writer) {
                  plain.write(writer);
                }
              };
          Replication earlier = new Replication(group, () -> List.of(slow));
          earlier.setStep(100);
          earlier.saveAlone(file);
          assertThat(Checkpoint.stepOf(file)).isEqualTo(200);
          earlier.saveAlone(file);
          assertThat(Checkpoint.stepOf(file)).as("on purpose").isEqualTo(100);
        });
  }
}
