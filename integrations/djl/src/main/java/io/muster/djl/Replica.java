package io.muster.djl;

import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;

import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.nn.Parameter;
import ai.djl.training.GradientCollector;
import ai.djl.training.dataset.Dataset;
import ai.djl.training.optimizer.Optimizer;
import ai.djl.translate.TranslateException;
import io.muster.ProcessGroup;
import io.muster.core.EvictedException;
import io.muster.core.RankFailedException;
import io.muster.core.internal.Log;
import io.muster.djl.StepReport.Intent;
import io.muster.state.internal.Registered;
import io.muster.state.internal.Replication;
import io.muster.state.internal.Shards;
import io.muster.state.internal.StateSource;
import io.muster.state.internal.TensorSpec;
import io.muster.state.internal.Variable;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.OptionalLong;
import java.util.SortedMap;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * One rank's copy of the model, and its side of the protocol that keeps all copies in step.
 *
 * <p>The protocol is a series of the <em>exchanges</em> of a {@link Replication}, which also hands
 * the state to ranks that lack it. Each carries a {@link StepReport} from every member, and all
 * members then take the same action:
 *
 * <ul>
 *   <li>If any rank wants to step, waiting joiners are admitted, and then all ranks step. One that
 *       has run out of batches, or has just joined, steps with weight zero.
 *   <li>Otherwise the innermost pass that a rank is waiting in ends.
 * </ul>
 *
 * <p>So no rank can wait for a step that another never takes. Every collective of a step comes
 * before the step changes any state, so a step that throws can be taken again.
 */
final class Replica {
  final ProcessGroup group;
  final Replication replication;
  final WeightUpdate update;
  final LoopProgress progress = new LoopProgress();
  final Epochs epochs = new Epochs();
  final GlobalEvaluators evaluators = new GlobalEvaluators();
  final Registered registered = new Registered();
  private final Model model;
  private final GradientCompression compression;

  /** Created on first use, because the parameters must have been initialized. */
  private @Nullable TrainingState state;

  private @Nullable LockingCollector collector;
  private @Nullable AutoSave autoSave;
  private boolean started;
  private boolean hasWarnedOfOffsets;

  /** Whether the program has ever given a step a weight. It is then expected to go on doing so. */
  private boolean givesWeights;

  /** The pass that gave the program its last batch. */
  private @Nullable DatasetPass lastBatchPass;

  /** The samples in the last batch, of this rank and of all, until a forward pass counts it. */
  private long uncountedSamples;

  private long uncountedTotal;

  /** The pass of the last batch that went through a forward pass. */
  private @Nullable DatasetPass lastTrainedPass;

  /** The last pass that was not nested. */
  private @Nullable DatasetPass outerPass;

  Replica(ProcessGroup group, Model model, Optimizer optimizer, GradientCompression compression) {
    this.group = group;
    this.model = model;
    this.compression = compression;
    update = new WeightUpdate(optimizer);
    replication = new Replication(group, new Source());
  }

  TrainingState state() {
    if (state == null) {
      state =
          new TrainingState(
              model, update.optimizer, registered, () -> group.view().active().size());
    }
    return state;
  }

  void use(AutoSave saves) {
    autoSave = saves;
  }

  /**
   * On the first call, gets the group's training state and position. Returns whether this was that
   * call.
   */
  boolean start() {
    if (started) {
      return false;
    }
    state().parameters.makeGradients();
    registered.seal();
    synchronize(Intent.SYNC, null, progress.betweenPasses());
    if (autoSave != null) {
      try {
        var _ = load(autoSave.schedule.file());
      } catch (IOException e) {
        throw new UncheckedIOException(e.getMessage(), e);
      }
    }
    started = true;
    return true;
  }

  boolean load(Path file) throws IOException {
    while (!replication.isNewcomer()) {
      try {
        boolean found = replication.load(file, Shards.none(group));
        if (found) {
          state().onLoaded();
          epochs.startAt(progress.betweenPasses().pass(), state().position.epoch());
        }
        return found;
      } catch (RankFailedException e) {
        Log.debug("The checkpoint is loaded again.", e);
      } catch (EvictedException e) {
        replication.onEvicted(e);
        synchronize(Intent.SYNC, null, progress.betweenPasses());
      }
    }
    return true;
  }

  boolean isCatchingUp() {
    return !replication.hasState() || progress.isCatchingUp();
  }

  boolean isLeader() {
    return !isCatchingUp() && group.view().active().getFirst() == group.rank();
  }

  long epoch() {
    DataPosition open = outerPass == null ? null : outerPass.position();
    return epochs.of(requireNonNullElse(open, progress.betweenPasses()).pass());
  }

  GradientCollector newCollector(Supplier<GradientCollector> engine) {
    collector =
        new LockingCollector(engine) {
          @Override
          public void backward(NDArray target) {
            super.backward(target);
            state().accumulation.onBackward();
            if (lastTrainedPass != null) {
              lastTrainedPass.onBackward();
            }
          }

          @Override
          public void zeroGradients() {
            super.zeroGradients();
            state().accumulation.onZeroed();
          }
        };
    return collector;
  }

  DatasetPass open(Dataset dataset, DatasetPass.Source source)
      throws IOException, TranslateException {
    DatasetPass pass = new DatasetPass(this, dataset, source, outerPass);
    outerPass = pass.isNested() ? outerPass : pass;
    return pass;
  }

  /**
   * Notes a batch of this size, of so many samples on all ranks together, or zero if that is not
   * known.
   */
  void onBatch(DatasetPass pass, long size, long total) {
    lastBatchPass = pass;
    uncountedSamples = size;
    uncountedTotal = total;
  }

  /** Counts the last batch, or else this many rows, towards the next step. */
  void onForward(long rows) {
    if (lastBatchPass == null || lastBatchPass.position() == null) {
      state().accumulation.add(rows, 0);
      return;
    }
    if (uncountedSamples > 0) {
      state().accumulation.add(uncountedSamples, givesWeights ? 0 : uncountedTotal);
      uncountedSamples = 0;
    }
    lastBatchPass.onTrained();
    outerPass = lastBatchPass;
    lastTrainedPass = lastBatchPass;
  }

  /** Is called where the program has finished all that it does after a step. */
  void onLoopTop() {
    if (autoSave != null) {
      autoSave.runPlanned(group);
    }
  }

  void onClose() {
    if (autoSave != null) {
      autoSave.saveIfPlanned();
    }
    if (progress.isCatchingUp()) {
      Log.warn(
          "This rank's program has ended before it reached the others' epoch, so it has trained"
              + " nothing. Start its loop at getEpoch(), and resume with loadCheckpoint.");
    }
  }

  /** Takes a step, with the weight that has been counted unless one is given. */
  void step(OptionalLong weight) {
    if (isCatchingUp()) {
      return;
    }
    Accumulation accumulation = state().accumulation;
    if (accumulation.summary().weight() == 0) {
      onForward(1); // The program has not gone through the trainer's forward.
    }
    givesWeights |= weight.isPresent();
    weight.ifPresent(accumulation::setWeight);
    DataPosition between = progress.betweenPasses();
    DataPosition position = lastTrainedPass == null ? between : lastTrainedPass.position();
    synchronize(
        Intent.STEP,
        position == null ? null : lastTrainedPass,
        requireNonNullElse(position, between.afterTraining()));
  }

  /** Takes part in the steps of ranks that still have batches, until none has. */
  void awaitEndOf(DatasetPass pass) {
    synchronize(Intent.END_OF_PASS, pass, requireNonNull(pass.position()));
  }

  private void synchronize(Intent intent, @Nullable DatasetPass pass, DataPosition position) {
    if (collector == null) {
      exchangeUntilMet(intent, pass, position);
    } else {
      collector.releaseDuring(() -> exchangeUntilMet(intent, pass, position));
    }
  }

  /**
   * Runs exchanges until the intent is met. An evicted rank joins again, and catches up instead.
   */
  private void exchangeUntilMet(Intent wanted, @Nullable DatasetPass pass, DataPosition position) {
    Intent intent = wanted;
    while (true) {
      try {
        if (replication.joinIfOutside()) {
          intent = Intent.SYNC;
          state().accumulation.discard();
        }
        StepReports reports = exchange(intent, pass, position);
        if (reports != null && act(reports, intent, position)) {
          return;
        } else if (intent == Intent.END_OF_PASS) {
          onLoopTop();
        }
      } catch (EvictedException e) {
        replication.onEvicted(e);
      }
    }
  }

  /** Returns null if the ranks must make another exchange before they act. */
  private @Nullable StepReports exchange(
      Intent intent, @Nullable DatasetPass pass, DataPosition position) {
    TrainingState own = state();
    StepReport report =
        new StepReport(
            intent,
            position,
            pass == null ? own.position : pass.place(),
            own.accumulation.summary(),
            pass != null && pass.countsAsEpoch(),
            group.shutdownRequested(),
            own.parameters.trainable(),
            evaluators.read());
    SortedMap<Integer, byte[]> notes = replication.exchange(report.encode(), own::programsPart);
    if (notes == null) {
      return null;
    }
    StepReports reports = new StepReports(notes);
    if (replication.markFollowers(reports.followers())) {
      return null;
    }
    reports.checkAgreement();
    evaluators.update(reports, group.rank());
    return replication.checkIfDue() ? reports : null;
  }

  /** Returns whether this rank's intent has been met. */
  private boolean act(StepReports reports, Intent intent, DataPosition position) {
    StepReport lead = reports.lead();
    if (lead.intent() == Intent.SYNC) {
      progress.catchUpTo(position);
      return true;
    }
    boolean steps = lead.intent() == Intent.STEP;
    boolean saves =
        autoSave != null
            && (reports.any(StepReport::stopping)
                || (steps && autoSave.schedule.isDueAt(replication.step() + 1)));
    if (((saves || (!steps && reports.endsEpoch())) && !replication.check())
        || (steps
            && !lead.position().isAfterTraining()
            && !group.isSubgroup()
            && !group.admitWaiting().isEmpty())) {
      return false;
    }
    if (steps) {
      takeStep(reports);
    } else {
      endPass(reports);
    }
    if (autoSave != null && saves && !autoSave.hasPlanned(replication.step())) {
      autoSave.plan(replication.step(), reports.leader == group.rank());
    }
    if (autoSave != null && reports.any(StepReport::stopping)) {
      autoSave.onStopping();
    }
    if (!reports.followers().contains(group.rank())) {
      replication.onCaughtUp();
      return true;
    }
    boolean isBehind = intent == Intent.SYNC || (steps && lead.position().pass() > position.pass());
    if (isBehind) {
      progress.catchUpTo(steps ? lead.position() : DataPosition.before(lead.position().pass() + 1));
    }
    return isBehind || intent == Intent.STEP;
  }

  private void takeStep(StepReports reports) {
    TrainingState own = state();
    try (NDManager scope = own.parameters.newScope()) {
      Map<Parameter, NDArray> gradients = gradients(scope);
      if (new AveragingStep(group, reports, compression, scope).run(own, gradients)) {
        update.apply(own.parameters, gradients, replication.step() == 0);
        replication.setStep(replication.step() + 1);
      }
    }
    own.accumulation.clear();
    StepReport lead = reports.lead();
    own.position = lead.place();
    if (lead.position().dataset() != DataPosition.NO_DATASET) {
      epochs.onTrained(lead.position().pass());
    }
    if (!hasWarnedOfOffsets && reports.stepAtOtherOffsets()) {
      hasWarnedOfOffsets = true;
      Log.warn(
          "The ranks step after different batches, as they do if each counts its own. Step when"
              + " getBatchesSinceStep() has reached its limit.");
    }
  }

  private Map<Parameter, NDArray> gradients(NDManager scope) {
    ModelParameters parameters = state().parameters;
    parameters.makeGradients();
    Map<Parameter, NDArray> gradients = new LinkedHashMap<>();
    parameters
        .trained()
        .forEach(each -> gradients.put(each, ModelParameters.gradientOf(each, scope)));
    return gradients;
  }

  /**
   * Averages what the batches since the last step have left, so that between passes all ranks hold
   * the same.
   */
  private void endPass(StepReports reports) {
    TrainingState own = state();
    if (reports.any(report -> !report.accumulated().isAveraged())) {
      try (NDManager scope = own.parameters.newScope()) {
        boolean shares = reports.allKnowShares();
        if (!new AveragingStep(group, reports, compression, scope)
            .run(own, shares ? gradients(scope) : Map.of())) {
          own.accumulation.discard();
        } else if (shares) {
          own.accumulation.onShared(reports.batches(), reports.byRank.size());
        } else {
          own.accumulation.onStatisticsAveraged(reports.batches());
        }
      }
    }
    if (reports.endsEpoch()) {
      endEpoch(reports);
    }
  }

  /**
   * Saves the job as standing at the end of this pass, so that a resume repeats all that the
   * program does between epochs. A dataset that the program divides itself cannot be resumed there.
   */
  private void endEpoch(StepReports reports) {
    long pass = reports.lead().position().pass();
    epochs.onTrained(pass);
    EpochPosition next = EpochPosition.startOf(epochs.of(pass + 1));
    try {
      if (autoSave != null) {
        state().position = reports.lead().place().samples() != 0 ? reports.lead().place() : next;
        autoSave.plan(replication.step(), reports.leader == group.rank());
        autoSave.saveIfPlanned();
      }
    } finally {
      state().position = next;
    }
  }

  private final class Source implements StateSource {
    @Override
    public List<Variable> variables() {
      return state().variables();
    }

    @Override
    public List<Variable> variablesToTake(List<TensorSpec> theirs) {
      return state().variablesToTake(theirs);
    }

    @Override
    public void onTaken(List<TensorSpec> theirs) {
      state().onTaken(theirs);
    }

    @Override
    public String noun() {
      return "trainer";
    }

    @Override
    public String settings() {
      return "%s, the evaluators %s, the compression %s and %s"
          .formatted(
              update,
              evaluators.names(),
              compression,
              autoSave == null
                  ? "no checkpoint"
                  : "a checkpoint every " + autoSave.schedule.everySteps() + " steps");
    }

    @Override
    public byte[] handoverNote() {
      return epochs.encode();
    }

    @Override
    public void onHandoverNote(byte[] note) {
      epochs.replaceBy(note);
    }
  }
}
