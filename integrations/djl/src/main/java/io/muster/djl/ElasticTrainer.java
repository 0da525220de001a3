package io.muster.djl;

import ai.djl.Device;
import ai.djl.Model;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.Shape;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.GradientCollector;
import ai.djl.training.Trainer;
import ai.djl.training.TrainingConfig;
import ai.djl.training.dataset.Batch;
import ai.djl.training.dataset.Dataset;
import ai.djl.translate.TranslateException;
import io.muster.ProcessGroup;
import java.io.IOException;
import java.util.Arrays;
import java.util.OptionalLong;
import org.jspecify.annotations.Nullable;

/**
 * A DJL trainer for one rank of a data-parallel job. Use it in place of {@code model.newTrainer},
 * and give the datasets an {@link ElasticSampler}.
 *
 * {@snippet :
 * try (ProcessGroup group = ProcessGroup.connect();
 *     Trainer trainer = new ElasticTrainer(group, model, config)) {
 *   trainer.initialize(inputShape);
 *   EasyTrain.fit(trainer, epochs, training, validation);
 * }
 * }
 *
 * <p>When a rank fails the others go on. A joiner runs the same program: {@link #initialize} gives
 * it the state of a survivor, and its passes are empty until it has caught up.
 *
 * <p>{@link #initialize}, {@link #step} and the end of each {@link #iterateDataset} make collective
 * calls on the group. One thread uses a trainer. Closing it leaves the group open.
 */
public final class ElasticTrainer extends Trainer {
  private final Replica replica;
  private @Nullable LockingCollector collector;

  /** Creates the trainer. Every rank must have the same block, optimizer and evaluators. */
  public ElasticTrainer(ProcessGroup group, Model model, TrainingConfig config) {
    this(group, model, config, GradientCompression.NONE);
  }

  /** Creates a trainer whose gradients travel in another form. */
  public ElasticTrainer(
      ProcessGroup group, Model model, TrainingConfig config, GradientCompression compression) {
    this(new Replica(group, model, config.getOptimizer(), compression), model, config);
  }

  private ElasticTrainer(Replica replica, Model model, TrainingConfig config) {
    super(model, adapt(replica, model, config));
    this.replica = replica;
  }

  /**
   * Returns a config whose evaluators report for all ranks, and whose printing listeners run only
   * on the leader.
   */
  private static TrainingConfig adapt(Replica replica, Model model, TrainingConfig config) {
    Device[] devices = config.getDevices();
    if (devices.length != 1) {
      throw new IllegalArgumentException(
          "A rank trains on one device, but the config has %s. Start a rank for each, and choose its own with optDevices."
              .formatted(Arrays.toString(devices)));
    }
    DefaultTrainingConfig adapted =
        new DefaultTrainingConfig(replica.evaluators.add(config.getLossFunction()))
            .optOptimizer(config.getOptimizer())
            .optDevices(devices)
            .optExecutorService(config.getExecutorService());
    config
        .getInitializers()
        .forEach(each -> adapted.optInitializer(each.getKey(), each.getValue()));
    // Only newTrainer makes the engine prepare the block, by setting its initializers and
    // unfreezing loaded parameters.
    model.newTrainer(adapted).close();
    config.getEvaluators().forEach(each -> adapted.addEvaluator(replica.evaluators.add(each)));
    config
        .getTrainingListeners()
        .forEach(
            each -> adapted.addTrainingListeners(LeaderOnlyListener.wrap(each, replica::isLeader)));
    return adapted;
  }

  /**
   * Initializes the parameters, and gives all ranks those of the lowest. A joiner waits to be
   * admitted at the others' next step, and is given their state.
   */
  @Override
  public void initialize(Shape... shapes) {
    super.initialize(shapes);
    replica.start();
  }

  /**
   * Returns this rank's batches of one pass. A rank that runs out of them stays in the iterator,
   * and follows the others' steps, until all have.
   */
  @Override
  public Iterable<Batch> iterateDataset(Dataset dataset) throws IOException, TranslateException {
    replica.start();
    DatasetPass pass = replica.open(dataset, () -> super.iterateDataset(dataset));
    return () -> pass;
  }

  @Override
  public GradientCollector newGradientCollector() {
    replica.start();
    LockingCollector opened = new LockingCollector(super::newGradientCollector);
    collector = opened;
    return opened;
  }

  @Override
  public NDList forward(NDList input) {
    replica.onForward(GlobalEvaluator.rowsOf(input));
    return super.forward(input);
  }

  @Override
  public NDList forward(NDList data, NDList labels) {
    replica.onForward(GlobalEvaluator.rowsOf(data));
    return super.forward(data, labels);
  }

  /**
   * Averages the gradients over the ranks, weighted by the samples that each has seen since its
   * last step, and updates the parameters. If it throws, nothing has changed, and it can be called
   * again.
   */
  @Override
  public void step() {
    step(OptionalLong.empty());
  }

  /** Steps with another weight for this rank, such as the tokens that its loss is a mean over. */
  public void step(long weight) {
    if (weight < 0) {
      throw new IllegalArgumentException("The weight is " + weight + ". Give 0 or more.");
    }
    step(OptionalLong.of(weight));
  }

  private void step(OptionalLong weight) {
    long beginNs = System.nanoTime();
    replica.start();
    if (collector != null) {
      collector.releaseDuring(() -> replica.step(weight));
    } else {
      replica.step(weight);
    }
    addMetric("step", beginNs);
  }

  /** Returns how many steps the group has taken, with those from before this rank joined. */
  public long getStepCount() {
    return replica.state().steps;
  }

  /**
   * Returns whether this rank is the one to print and save: the lowest member, unless that is
   * catching up. The lead moves when members change.
   */
  public boolean isLeader() {
    return replica.isLeader();
  }

  /**
   * Returns whether this rank's program has yet to reach the pass that the others are in. Until
   * then it must skip any collectives of its own.
   */
  public boolean isCatchingUp() {
    return replica.isCatchingUp();
  }

  /** Returns a SHA-256 of the parameters, the optimizer's state and the count of steps. */
  public String getStateDigest() {
    return replica.state().digest();
  }
}
