package io.muster.djl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.training.EasyTrain;
import ai.djl.training.Trainer;
import ai.djl.training.dataset.ArrayDataset;
import ai.djl.training.dataset.Batch;
import io.muster.FailurePolicy;
import io.muster.ProcessGroup;
import io.muster.core.RankFailedException;
import io.muster.testing.LocalRanks;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.junit.jupiter.api.Test;

/** The loops that people write, and their mistakes. */
class LoopsTest {
  interface Loop {
    void run(ProcessGroup group, ElasticTrainer trainer, Model model) throws Exception;
  }

  private static void on(int ranks, FailurePolicy policy, Loop loop) {
    LocalRanks.threads(
        ranks,
        options -> options.onFailure(policy),
        group -> {
          try (Model model = TestModels.mlp();
              ElasticTrainer trainer =
                  new ElasticTrainer(group, model, TestModels.config("sgd", group.rank()))) {
            trainer.initialize(TestModels.INPUT);
            loop.run(group, trainer, model);
          }
        });
  }

  @Test
  void ranksThatDivideTheDataThemselvesMayHaveAnyNumberOfBatches() {
    on(
        3,
        FailurePolicy.CONTINUE,
        (group, trainer, model) -> {
          EasyTrain.fit(
              trainer,
              2,
              TestModels.samples(model, 5 + 20 * group.rank(), TestModels.plain(10)),
              null);
          assertThat(trainer.getStepCount()).isEqualTo(2 * 5);
          TestModels.assertIdentical(group, trainer);
        });
  }

  @Test
  void aPassMayBeLeftEarly() {
    on(
        2,
        FailurePolicy.CONTINUE,
        (group, trainer, model) -> {
          ArrayDataset data = TestModels.samples(model, 100, ElasticSampler.inOrder(10));
          for (int epoch = 0; epoch < 2; epoch++) {
            Batch first = trainer.iterateDataset(data).iterator().next();
            assertThat(first.getIndices().getFirst()).isEqualTo(10L * group.rank());
            assertThat(List.of(first.getProgress(), first.getProgressTotal()))
                .containsExactly(20L, 100L);
            TestModels.train(trainer, first);
          }
          // Every rank has the first batch of another dataset, and the rest is divided.
          EasyTrain.fit(
              trainer, 1, TestModels.samples(model, 70, ElasticSampler.inOrder(10)), null);
          assertThat(trainer.getStepCount()).isEqualTo(2 + 4);

          TestModels.assertIdentical(group, trainer);
        });
  }

  @Test
  void aStepThatThrowsCanBeTakenAgain() {
    Map<FailurePolicy, float[]> results = new ConcurrentHashMap<>();
    for (FailurePolicy policy : FailurePolicy.values()) {
      on(
          3,
          policy,
          (group, trainer, model) -> {
            if (group.rank() == 2) {
              return;
            }
            // Outside the trainer's passes, and of different sizes.
            Batch batch =
                TestModels.samples(model, 30, TestModels.plain(10 + 5 * group.rank()))
                    .getData(model.getNDManager())
                    .iterator()
                    .next();
            EasyTrain.trainBatch(trainer, batch);
            if (policy != FailurePolicy.CONTINUE) {
              assertThatThrownBy(trainer::step).isInstanceOf(RankFailedException.class);
              assertThat(trainer.getStepCount()).isZero();
            }
            if (policy == FailurePolicy.REVOKE) {
              group.resume();
            }
            trainer.step();
            results.put(policy, TestModels.weights(model));
          });
    }
    assertThat(results.get(FailurePolicy.THROW)).isEqualTo(results.get(FailurePolicy.CONTINUE));
    assertThat(results.get(FailurePolicy.REVOKE)).isEqualTo(results.get(FailurePolicy.CONTINUE));
  }

  @Test
  void aGivenWeightCounts() throws Exception {
    Map<Integer, float[]> results = new ConcurrentHashMap<>();
    for (int size = 1; size <= 2; size++) {
      on(
          size,
          FailurePolicy.CONTINUE,
          (group, trainer, model) -> {
            EasyTrain.trainBatch(
                trainer,
                trainer
                    .iterateDataset(TestModels.samples(model, 40, ElasticSampler.inOrder(10)))
                    .iterator()
                    .next());
            trainer.step(group.rank() == 0 ? 7 : 0);
            results.put(group.size(), TestModels.weights(model));
          });
    }
    assertThat(results.get(2)).containsExactly(results.get(1), within(1e-6f));
  }

  @Test
  void subgroupsTrainApart() {
    LocalRanks.threads(
        4,
        root -> {
          try (ProcessGroup pair = root.subgroup(List.of(root.rank() % 2, root.rank() % 2 + 2));
              Model model = TestModels.mlp();
              ElasticTrainer trainer =
                  new ElasticTrainer(pair, model, TestModels.config("adam", root.rank()))) {
            trainer.initialize(TestModels.INPUT);
            EasyTrain.fit(
                trainer, 1, TestModels.samples(model, 100, ElasticSampler.inOrder(10)), null);
            assertThat(trainer.getStepCount()).isEqualTo(5);
            TestModels.assertIdentical(pair, trainer);
          }
        });
  }

  @Test
  void aClosedSubgroupIsReportedAsClosed() {
    LocalRanks.threads(
        1,
        root -> {
          ProcessGroup subgroup = root.subgroup(List.of(0));
          try (Model model = TestModels.mlp();
              Trainer trainer = new ElasticTrainer(subgroup, model, TestModels.config("sgd", 0))) {
            subgroup.close();
            assertThatThrownBy(() -> trainer.initialize(TestModels.INPUT))
                .isInstanceOf(IllegalStateException.class)
                .hasMessageContaining("is closed");
          }
        });
  }

  @Test
  void mistakesAreNamedOnEveryRank() {
    on(
        2,
        FailurePolicy.CONTINUE,
        (group, trainer, model) -> {
          ArrayDataset data =
              TestModels.samples(model, 100, ElasticSampler.shuffled(10, group.rank()));
          assertThatThrownBy(() -> EasyTrain.fit(trainer, 1, data, null))
              .hasMessageContainingAll("rank 1", "same samples, batch size and seed");
          model.getBlock().getChildren().valueAt(0).freezeParameters(group.rank() == 1);
          assertThatThrownBy(trainer::step).hasMessageContaining("which parameters are frozen");
        });
    LocalRanks.threads(
        2,
        group -> {
          try (Model model = TestModels.model(TestModels.linear(2 + group.rank()));
              Trainer trainer = new ElasticTrainer(group, model, TestModels.config("sgd", 0))) {
            assertThatThrownBy(trainer::step).hasMessageContaining("Call trainer.initialize");
            assertThatThrownBy(() -> trainer.initialize(TestModels.INPUT))
                .hasMessageContaining("The trainer of rank 1 differs");
          }
        });
  }

  @Test
  void aParameterThatIsNotContiguousTravelsAsACopy() {
    LocalRanks.threads(
        2,
        group -> {
          try (Model model = TestModels.model(TestModels.linear(TestModels.CLASSES));
              ElasticTrainer trainer =
                  new ElasticTrainer(group, model, TestModels.config("adam", 0))) {
            NDArray turned =
                model
                    .getNDManager()
                    .randomNormal(new Shape(TestModels.FEATURES, TestModels.CLASSES))
                    .transpose();
            model.getBlock().initialize(model.getNDManager(), DataType.FLOAT32, TestModels.INPUT);
            model.getBlock().getParameters().valueAt(0).getArray().intern(turned);
            trainer.initialize(TestModels.INPUT);
            float[] before = TestModels.weights(model);
            EasyTrain.fit(
                trainer, 1, TestModels.samples(model, 45, ElasticSampler.inOrder(10)), null);
            assertThat(TestModels.weights(model)[0]).isNotEqualTo(before[0]);
            TestModels.assertIdentical(group, trainer);
          }
        });
  }
}
