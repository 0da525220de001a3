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
 * <p>A round begins with a {@link Roll}. If a rank lacks the state, it is handed over, and the
 * round begins again. If any rank wants to step, whoever is waiting is admitted, and then all step:
 * a rank that has run out of batches, or has only just come, with no weight. So a rank cannot be
 * left waiting for a step that another never takes, and every collective comes before anything
 * changes.
 */
final class Replica {
  private static final System.Logger LOG = System.getLogger("io.muster");

  final ProcessGroup group;
  final Itinerary itinerary = new Itinerary();
  final Gauges gauges = new Gauges();
  private final Model model;
  private final Optimizer optimizer;
  private final GradientCompression compression;
  private @Nullable TrainingState state;
  private Report.Holding holding;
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
    holding = group.isMember() ? Report.Holding.INITIAL : Report.Holding.NOTHING;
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
      attend(Report.Intent.FOLLOW, itinerary.betweenPasses());
      started = true;
    }
  }

  boolean isCatchingUp() {
    return holding == Report.Holding.NOTHING || itinerary.isCatchingUp();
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
    Place between = itinerary.betweenPasses();
    attend(
        Report.Intent.STEP,
        training == null ? between : requireNonNullElse(training.place(), between.afterTraining()));
  }

  /** Steps along with those who still have batches. */
  void awaitEndOfPass(Place place) {
    attend(Report.Intent.END_OF_PASS, place);
  }

  private void attend(Report.Intent wanted, Place place) {
    Report.Intent intent = wanted;
    while (true) {
      try {
        if (!group.isMember() && admits) {
          intent = Report.Intent.FOLLOW;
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
    holding = Report.Holding.NOTHING;
    samples = 0;
    group.join();
  }

  /** Returns whether this rank has what it came for. */
  private boolean playRound(Report.Intent intent, Place place) {
    TrainingState own = state();
    Roll roll =
        new Roll(
            group,
            new Report(intent, holding, place, samples, layout(), own.trainable(), gauges.read()));
    if (!roll.allShareState()) {
      share(roll);
      return false;
    }
    roll.checkAgreement();
    gauges.update(roll, group.rank());
    Place step = roll.stepPlace();
    if (step == null && intent == Report.Intent.FOLLOW) {
      itinerary.follow(
          roll.endingPass() < 0 ? place : new Place(roll.endingPass() + 1, 0, Place.NO_DATASET));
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
    holding = intent == Report.Intent.STEP ? Report.Holding.SHARED : holding;
    boolean behind = intent == Report.Intent.FOLLOW || step.pass() > place.pass();
    if (behind) {
      itinerary.follow(step);
    }
    return behind || intent == Report.Intent.STEP;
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

  private void share(Roll roll) {
    int holder = roll.holder();
    boolean begun = roll.of(holder).holding() != Report.Holding.INITIAL;
    List<Integer> misfits = roll.misfits();
    if (!misfits.isEmpty()) {
      refuse(misfits, holder, begun);
      return;
    }
    try {
      state().broadcast(group, holder);
      holding =
          begun && holding != Report.Holding.SHARED ? Report.Holding.GIVEN : Report.Holding.SHARED;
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
