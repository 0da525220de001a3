package io.muster.djl;

import ai.djl.Device;
import ai.djl.Model;
import ai.djl.ndarray.NDArray;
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
import io.muster.core.Tensor;
import io.muster.core.internal.Nulls;
import io.muster.state.internal.CheckpointSchedule;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Map;
import java.util.OptionalLong;
import java.util.function.Consumer;
import java.util.function.Supplier;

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
  private final ScriptBuffers buffers;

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
    buffers = new ScriptBuffers(model.getBlock());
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
    if (!devices[0].equals(model.getNDManager().getDevice())) {
      throw new IllegalArgumentException(
          "The config trains on %s, but the model is on %s, so DJL would train a copy that the other ranks never see. Create the model with Model.newInstance(name, device), or choose its device with optDevices."
              .formatted(devices[0], model.getNDManager().getDevice()));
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
   * Scales the averaged gradients down whenever their norm, taken over all parameters, is larger
   * than this. Like the other settings, it must come before {@link #initialize}, in which a joiner
   * takes its first step.
   */
  public ElasticTrainer clipGradientNorm(double maxNorm) {
    replica.registered.checkOpen("set the clipping");
    replica.update.clipTo(maxNorm);
    return this;
  }

  /**
   * Adds a hook that every rank runs in every step, after averaging and before clipping and the
   * optimizer. It is given the gradients by the names of their parameters, and may change them in
   * place.
   */
  public ElasticTrainer onGradients(Consumer<Map<String, NDArray>> hook) {
    replica.registered.checkOpen("add a hook");
    replica.update.addHook(Nulls.refuse("hook", hook));
    return this;
  }

  /**
   * Adds a tensor of the program's own to what joiners are given, checkpoints hold, and the ranks
   * compare.
   */
  public ElasticTrainer register(String name, Tensor tensor) {
    replica.registered.add(TrainingState.REGISTERED + Nulls.refuse("name", name), tensor);
    return this;
  }

  /** Adds an array, which must stay open and be changed only in place. */
  public ElasticTrainer register(String name, NDArray array) {
    replica.registered.add(
        Variables.ofArray(
            TrainingState.REGISTERED + Nulls.refuse("name", name),
            Nulls.refuse("array", array),
            true));
    return this;
  }

  /**
   * Sets how often the ranks compare their states. The default is every 100 steps, and zero means
   * never.
   */
  public ElasticTrainer checkEvery(long steps) {
    replica.registered.checkOpen("change the checks");
    replica.replication.checkEvery(steps);
    return this;
  }

  /**
   * Makes {@link #initialize} load this checkpoint if it exists, and the job save to it: every so
   * many steps, after each epoch, and when any rank gets SIGTERM. That rank's loop then ends with a
   * {@link java.util.concurrent.CancellationException}.
   *
   * @param everySteps zero for none within an epoch
   */
  public ElasticTrainer useCheckpoint(Path file, long everySteps) {
    replica.registered.checkOpen("use a checkpoint");
    replica.use(new AutoSave(new CheckpointSchedule(file, everySteps), () -> save(file)));
    return this;
  }

  /**
   * Initializes the parameters, and gives all ranks those of the lowest. A joiner waits to be
   * admitted at the others' next step, and is given their state.
   */
  @Override
  public void initialize(Shape... shapes) {
    super.initialize(shapes);
    start();
  }

  private void start() {
    if (replica.start()) {
      tellListenersTheEpoch();
    }
  }

  private void tellListenersTheEpoch() {
    notifyListeners(
        listener -> {
          PrivateField<Integer> count = LeaderOnlyListener.epochCountOf(listener);
          if (count != null && replica.epoch() > 0) {
            count.set((int) replica.epoch());
          }
        });
  }

  /**
   * Saves all that the job needs to go on from its last step. Any one rank can call it, and it does
   * nothing on one that is catching up. Whatever happens meanwhile, the file is the last checkpoint
   * or this one.
   */
  public void saveCheckpoint(Path file) throws IOException {
    Nulls.refuse("file", file);
    start();
    if (!isCatchingUp()) {
      save(file);
    }
  }

  private void save(Path file) throws IOException {
    buffers.refuse("a checkpoint would lack them");
    replica.replication.saveAlone(file);
  }

  /**
   * Loads a checkpoint, which any number of ranks may have saved. Every rank calls it, after {@link
   * #initialize}, and the lowest reads the file. Returns false if there is no such file. A joiner's
   * call reads nothing and returns true.
   *
   * @throws IllegalArgumentException naming the tensor, if it is the checkpoint of another model or
   *     optimizer
   */
  public boolean loadCheckpoint(Path file) throws IOException {
    Nulls.refuse("file", file);
    start();
    boolean found = replica.load(file);
    tellListenersTheEpoch();
    return found;
  }

  /**
   * Returns how many passes of training have ended, with those before the checkpoint that was
   * loaded. Start the loop over epochs there. On a joiner it counts up from where it did on the
   * founders, as the joiner catches up.
   */
  public int getEpoch() {
    start();
    return (int) replica.epoch();
  }

  /**
   * Returns how many batches the gradients are from, which is the same on all ranks. To accumulate,
   * step when it reaches a limit.
   */
  public int getBatchesSinceStep() {
    return (int) replica.state().accumulation.summary().batches();
  }

  /**
   * Returns this rank's batches of one pass. A rank that runs out of them stays in the iterator,
   * and follows the others' steps, until all have.
   */
  @Override
  public Iterable<Batch> iterateDataset(Dataset dataset) throws IOException, TranslateException {
    start();
    DatasetPass pass = replica.open(dataset, () -> super.iterateDataset(dataset));
    return () -> pass;
  }

  @Override
  public GradientCollector newGradientCollector() {
    start();
    return replica.newCollector(super::newGradientCollector);
  }

  @Override
  public NDList forward(NDList input) {
    return counted(input, () -> super.forward(input));
  }

  @Override
  public NDList forward(NDList data, NDList labels) {
    return counted(data, () -> super.forward(data, labels));
  }

  private NDList counted(NDList input, Supplier<NDList> forward) {
    replica.onLoopTop();
    replica.onForward(GlobalEvaluator.rowsOf(input));
    NDList output = buffers.watch(forward);
    if (replica.group.size() > 1) {
      buffers.refuse("the ranks would drift apart");
    }
    return output;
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
    start();
    replica.step(weight);
    addMetric("step", beginNs);
  }

  /** Returns how many steps the group has taken, with those from before this rank joined. */
  public long getStepCount() {
    return replica.replication.step();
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

  /**
   * Returns a SHA-256 of the parameters, the optimizer's state, the place in the data and what has
   * been registered.
   */
  public String getStateDigest() {
    return replica.state().digest(getStepCount());
  }

  @Override
  public void close() {
    try {
      replica.onClose();
    } finally {
      super.close();
    }
  }
}
