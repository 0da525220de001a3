package io.muster.djl;

import static java.util.Objects.requireNonNullElse;

import ai.djl.Model;
import ai.djl.training.dataset.Dataset;
import ai.djl.training.optimizer.Optimizer;
import ai.djl.translate.TranslateException;
import io.muster.ProcessGroup;
import io.muster.core.EvictedException;
import io.muster.core.RankFailedException;
import io.muster.core.internal.Fingerprints;
import io.muster.core.internal.Log;
import io.muster.core.internal.Ranks;
import io.muster.djl.StepReport.Intent;
import io.muster.djl.StepReport.StateOrigin;
import java.io.IOException;
import java.lang.System.Logger.Level;
import java.util.List;
import java.util.OptionalLong;
import org.jspecify.annotations.Nullable;

/**
 * One rank's copy of the model, and its side of the protocol that keeps all copies identical.
 *
 * <p>The protocol is a series of <em>exchanges</em>. Each all-gathers a {@link StepReport} from
 * every member, and all members then take the same action:
 *
 * <ul>
 *   <li>If a rank lacks the training state, the state is broadcast, and a new exchange begins.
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
  final LoopProgress progress = new LoopProgress();
  final GlobalEvaluators evaluators = new GlobalEvaluators();
  private final Model model;
  private final Optimizer optimizer;
  private final GradientCompression compression;

  /** Created on first use, because the parameters must have been initialized. */
  private @Nullable TrainingState state;

  private StateOrigin origin;
  private boolean started;

  /** The pass that gave the program its last batch. */
  private @Nullable DatasetPass lastBatchPass;

  /** The size of the last batch, until a forward pass adds it to {@link #samples}. */
  private long uncountedSamples;

  /** The pass of the last batch that was trained on. */
  private @Nullable DatasetPass lastTrainedPass;

  /** The last pass that was not nested. */
  private @Nullable DatasetPass outerPass;

  /** How many samples the gradients are from. */
  private long samples;

  Replica(ProcessGroup group, Model model, Optimizer optimizer, GradientCompression compression) {
    this.group = group;
    this.model = model;
    this.optimizer = optimizer;
    this.compression = compression;
    origin = group.isMember() ? StateOrigin.INITIAL : StateOrigin.NONE;
  }

  TrainingState state() {
    if (state == null) {
      state = new TrainingState(model, optimizer);
    }
    return state;
  }

  /** On the first call, gets the group's training state and position. */
  void start() {
    if (!started) {
      synchronize(Intent.SYNC, progress.betweenPasses());
      started = true;
    }
  }

  boolean isCatchingUp() {
    return origin == StateOrigin.NONE || progress.isCatchingUp();
  }

  boolean isLeader() {
    return !isCatchingUp() && group.view().active().getFirst() == group.rank();
  }

  DatasetPass open(Dataset dataset, DatasetPass.Source source)
      throws IOException, TranslateException {
    DatasetPass pass = new DatasetPass(this, dataset, source, outerPass);
    outerPass = pass.isNested() ? outerPass : pass;
    return pass;
  }

  void onBatch(DatasetPass pass, long size) {
    lastBatchPass = pass;
    uncountedSamples = size;
  }

  /** Counts the last batch, or else this many rows, towards the next step. */
  void onForward(long rows) {
    boolean inPass = lastBatchPass != null && lastBatchPass.position() != null;
    samples += inPass ? uncountedSamples : rows;
    uncountedSamples = 0;
    if (lastBatchPass != null && inPass) {
      lastBatchPass.onTrained();
      outerPass = lastBatchPass;
      lastTrainedPass = lastBatchPass;
    }
  }

  /** Takes a step, with the weight that has been counted unless one is given. */
  void step(OptionalLong weight) {
    if (isCatchingUp()) {
      return;
    }
    if (samples == 0) {
      onForward(1); // The program has not gone through the trainer's forward.
    }
    samples = weight.orElse(samples);
    DataPosition between = progress.betweenPasses();
    DataPosition position = lastTrainedPass == null ? between : lastTrainedPass.position();
    synchronize(Intent.STEP, requireNonNullElse(position, between.afterTraining()));
  }

  /** Takes part in the steps of ranks that still have batches, until none has. */
  void awaitEndOfPass(DataPosition position) {
    synchronize(Intent.END_OF_PASS, position);
  }

  /**
   * Runs exchanges until the intent is met. An evicted rank joins again, and catches up instead.
   */
  private void synchronize(Intent wanted, DataPosition position) {
    Intent intent = wanted;
    while (true) {
      try {
        if (!group.isMember() && !group.isSubgroup()) {
          intent = Intent.SYNC;
          join();
        }
        if (exchangeAndAct(intent, position)) {
          return;
        }
      } catch (EvictedException e) {
        if (group.isSubgroup()) {
          throw e; // Only a root group can be joined again.
        }
        Log.warn("The trainer joins again. " + e.getMessage());
      }
    }
  }

  private void join() {
    origin = StateOrigin.NONE;
    samples = 0;
    group.join();
  }

  /** Runs one exchange. Returns whether this rank's intent has been met. */
  private boolean exchangeAndAct(Intent intent, DataPosition position) {
    TrainingState own = state();
    StepReport report =
        new StepReport(
            intent, origin, position, samples, layout(), own.trainable(), evaluators.read());
    StepReports reports = new StepReports(group, report);
    if (!reports.allShareState()) {
      transferState(reports);
      return false;
    }
    reports.checkAgreement();
    evaluators.update(reports, group.rank());
    DataPosition step = reports.stepPosition();
    if (step == null && intent == Intent.SYNC) {
      long ending = reports.endingPass();
      progress.catchUpTo(ending < 0 ? position : DataPosition.before(ending + 1));
      return true;
    }
    if (step == null) {
      return reports.endingPass() == position.pass();
    }
    if (!step.isAfterTraining() && !group.isSubgroup() && !group.admitWaiting().isEmpty()) {
      return false;
    }
    new AveragingStep(group, reports, compression).step(own);
    samples = 0;
    origin = intent == Intent.STEP ? StateOrigin.GROUP : origin;
    boolean behind = intent == Intent.SYNC || step.pass() > position.pass();
    if (behind) {
      progress.catchUpTo(step);
    }
    return behind || intent == Intent.STEP;
  }

  private long layout() {
    return Fingerprints.mix(
        Fingerprints.mix(state().layout, compression.ordinal()), evaluators.layout());
  }

  private void transferState(StepReports reports) {
    int source = reports.stateSource();
    boolean begun = reports.of(source).origin() != StateOrigin.INITIAL;
    List<Integer> incompatible = reports.incompatibleRanks();
    if (!incompatible.isEmpty()) {
      rejectIncompatible(incompatible, source, begun);
      return;
    }
    try {
      state().broadcast(group, source);
      origin = begun && origin != StateOrigin.GROUP ? StateOrigin.RECEIVED : StateOrigin.GROUP;
    } catch (RankFailedException e) {
      Log.log(Level.INFO, "The transfer of the model starts over. " + e.getMessage(), null);
    }
  }

  /**
   * Handles ranks whose trainers differ from the source's. A job that has begun goes on without
   * them; one that has not fails on every rank.
   */
  private void rejectIncompatible(List<Integer> incompatible, int source, boolean begun) {
    if (begun && !incompatible.contains(group.rank())) {
      return;
    }
    if (begun) {
      group.close();
    }
    throw new IllegalStateException(
        "The trainer of %s differs from that of rank %d in its parameters, optimizer, evaluators or compression. Run the same program on every rank. This one has %s."
            .formatted(Ranks.name(incompatible), source, state()));
  }
}
