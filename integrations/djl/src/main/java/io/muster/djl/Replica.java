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
import io.muster.core.internal.Ranks;
import java.io.IOException;
import java.lang.System.Logger.Level;
import java.util.List;
import java.util.OptionalLong;
import org.jspecify.annotations.Nullable;

/**
 * One rank's part in the rounds that keep the models alike.
 *
 * <p>A round begins with a {@link StepReports}. If a rank lacks the state, it is handed over, and
 * the round begins again. If any rank wants to step, whoever is waiting is admitted, and then all
 * step: a rank that has run out of batches, or has only just come, with no weight. So a rank cannot
 * be left waiting for a step that another never takes, and every collective comes before anything
 * changes.
 */
final class Replica {
  private static final System.Logger LOG = System.getLogger("io.muster");

  final ProcessGroup group;
  final LoopProgress itinerary = new LoopProgress();
  final GlobalEvaluators gauges = new GlobalEvaluators();
  private final Model model;
  private final Optimizer optimizer;
  private final GradientCompression compression;
  private @Nullable TrainingState state;
  private StepReport.Holding holding;
  private boolean started;
  private boolean admits = true;

  // The pass and the size of the last batch handed out, and the pass of the last one trained on.
  private @Nullable Pass reading;
  private long unusedSamples;
  private @Nullable Pass training;

  /** The last pass that was no aside. */
  private @Nullable Pass outer;

  /** How many samples the gradients are from. */
  private long samples;

  Replica(ProcessGroup group, Model model, Optimizer optimizer, GradientCompression compression) {
    this.group = group;
    this.model = model;
    this.optimizer = optimizer;
    this.compression = compression;
    holding = group.isMember() ? StepReport.Holding.INITIAL : StepReport.Holding.NOTHING;
  }

  TrainingState state() {
    if (state == null) {
      state = new TrainingState(model, optimizer);
    }
    return state;
  }

  /** Gets the group's state, unless this rank has had it. */
  void start() {
    if (!started) {
      attend(StepReport.Intent.FOLLOW, itinerary.betweenPasses());
      started = true;
    }
  }

  boolean isCatchingUp() {
    return holding == StepReport.Holding.NOTHING || itinerary.isCatchingUp();
  }

  boolean isLeader() {
    return !isCatchingUp() && group.view().active().getFirst() == group.rank();
  }

  Pass open(Dataset dataset, Pass.Source source) throws IOException, TranslateException {
    Pass pass = new Pass(this, dataset, source, outer);
    outer = pass.isAside() ? outer : pass;
    return pass;
  }

  void onBatch(Pass pass, long size) {
    reading = pass;
    unusedSamples = size;
  }

  /** Counts the last batch, or else this many rows, towards the next step. */
  void onForward(long rows) {
    boolean inPass = reading != null && reading.place() != null;
    samples += inPass ? unusedSamples : rows;
    unusedSamples = 0;
    if (reading != null && inPass) {
      reading.onTrained();
      outer = reading;
      training = reading;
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
    DataPosition between = itinerary.betweenPasses();
    attend(
        StepReport.Intent.STEP,
        training == null ? between : requireNonNullElse(training.place(), between.afterTraining()));
  }

  /** Steps along with those who still have batches. */
  void awaitEndOfPass(DataPosition place) {
    attend(StepReport.Intent.END_OF_PASS, place);
  }

  private void attend(StepReport.Intent wanted, DataPosition place) {
    StepReport.Intent intent = wanted;
    while (true) {
      try {
        if (!group.isMember() && admits) {
          intent = StepReport.Intent.FOLLOW;
          join();
        }
        if (playRound(intent, place)) {
          return;
        }
      } catch (EvictedException e) {
        if (!admits) {
          throw e;
        }
        LOG.log(Level.WARNING, "The trainer joins again. " + e.getMessage());
      }
    }
  }

  private void join() {
    holding = StepReport.Holding.NOTHING;
    samples = 0;
    group.join();
  }

  /** Returns whether this rank has what it came for. */
  private boolean playRound(StepReport.Intent intent, DataPosition place) {
    TrainingState own = state();
    StepReports roll =
        new StepReports(
            group,
            new StepReport(
                intent, holding, place, samples, layout(), own.trainable(), gauges.read()));
    if (!roll.allShareState()) {
      share(roll);
      return false;
    }
    roll.checkAgreement();
    gauges.update(roll, group.rank());
    DataPosition step = roll.stepPlace();
    if (step == null && intent == StepReport.Intent.FOLLOW) {
      itinerary.follow(
          roll.endingPass() < 0
              ? place
              : new DataPosition(roll.endingPass() + 1, 0, DataPosition.NO_DATASET));
      return true;
    }
    if (step == null) {
      return roll.endingPass() == place.pass();
    }
    if (!step.isAfterTraining() && admitsSomeone()) {
      return false;
    }
    new Averaging(group, roll, compression).step(own);
    samples = 0;
    holding = intent == StepReport.Intent.STEP ? StepReport.Holding.SHARED : holding;
    boolean behind = intent == StepReport.Intent.FOLLOW || step.pass() > place.pass();
    if (behind) {
      itinerary.follow(step);
    }
    return behind || intent == StepReport.Intent.STEP;
  }

  private long layout() {
    return Fingerprints.mix(
        Fingerprints.mix(state().layout, compression.ordinal()), gauges.layout());
  }

  private boolean admitsSomeone() {
    try {
      return admits && !group.admitWaiting().isEmpty();
    } catch (IllegalStateException subgroup) {
      admits = false;
      return false;
    }
  }

  private void share(StepReports roll) {
    int holder = roll.holder();
    boolean begun = roll.of(holder).holding() != StepReport.Holding.INITIAL;
    List<Integer> misfits = roll.misfits();
    if (!misfits.isEmpty()) {
      refuse(misfits, holder, begun);
      return;
    }
    try {
      state().broadcast(group, holder);
      holding =
          begun && holding != StepReport.Holding.SHARED
              ? StepReport.Holding.GIVEN
              : StepReport.Holding.SHARED;
    } catch (RankFailedException e) {
      LOG.log(Level.INFO, "The transfer of the model starts over. " + e.getMessage());
    }
  }

  /** A job that has begun goes on without those who do not fit it. */
  private void refuse(List<Integer> misfits, int holder, boolean begun) {
    if (begun && !misfits.contains(group.rank())) {
      return;
    }
    if (begun) {
      group.close();
    }
    throw new IllegalStateException(
        "The trainer of %s differs from that of rank %d in its parameters, optimizer, evaluators or compression. Run the same program on every rank. This one has %s."
            .formatted(Ranks.name(misfits), holder, state()));
  }
}
