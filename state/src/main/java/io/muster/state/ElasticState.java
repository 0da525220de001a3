package io.muster.state;

import static java.util.Objects.requireNonNull;

import io.muster.ProcessGroup;
import io.muster.core.EvictedException;
import io.muster.core.MusterException;
import io.muster.core.RankFailedException;
import io.muster.core.RevokedException;
import io.muster.core.Tensor;
import io.muster.core.internal.Log;
import io.muster.core.internal.Nulls;
import io.muster.core.internal.Ranks;
import io.muster.core.internal.Threads;
import io.muster.state.internal.Checkpoint;
import io.muster.state.internal.CheckpointSchedule;
import io.muster.state.internal.Commit;
import io.muster.state.internal.Preemptions;
import io.muster.state.internal.Registered;
import io.muster.state.internal.Replication;
import io.muster.state.internal.Shards;
import io.muster.state.internal.StateSource;
import io.muster.state.internal.TensorBytes;
import io.muster.state.internal.Variable;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.LongSummaryStatistics;
import java.util.Set;
import java.util.SortedMap;
import org.jspecify.annotations.Nullable;

/**
 * The tensors that a job must not lose. Between steps it admits joiners and gives them the state,
 * rejoins after an eviction, checks that the ranks have not diverged, saves checkpoints, and lets a
 * rank leave on SIGTERM.
 *
 * {@snippet :
 * ElasticState state = new ElasticState(group).register("weights", Tensor.of(weights));
 * state.run(1000, step -> trainOneStep(group, weights, step));
 * }
 *
 * <p>Every rank runs the same program, joiners too, and registers the same tensors. One thread uses
 * it, and it makes collective calls on the group.
 */
public final class ElasticState {
  /** One step of a program. */
  @FunctionalInterface
  public interface Step<E extends Exception> {
    /** Takes the step with this number, from 0. */
    void run(long step) throws E;
  }

  /** How an exchange has ended. */
  private enum Verdict {
    GO_ON,
    STOP,
    EXCHANGE_AGAIN
  }

  private final ProcessGroup group;
  private final Registered registered = new Registered();
  private final Set<String> shardNames = new HashSet<>();
  private final Replication replication;
  private boolean needsAllRanks;
  private @Nullable CheckpointSchedule checkpoints;

  /** Null unless the job needs all ranks, and has begun. */
  private @Nullable Commit commit;

  /** Whether the program has been told to take a step, which the next {@link #sync} counts. */
  private boolean isInStep;

  /** Whether the program may have changed the state since the commit. */
  private boolean isAheadOfCommit;

  /** The epoch in which the last step began, or in which the group was last resumed. */
  private long epoch;

  private boolean hasLoaded;
  private long savedStep = -1;
  private long preemptionsEndNs = System.nanoTime();

  /** Creates a state with no tensors. The process need not have joined the group yet. */
  public ElasticState(ProcessGroup group) {
    this.group = group;
    replication = new Replication(group, new Source());
  }

  /**
   * Adds a tensor that is the same on every rank between steps. A counter is a tensor on a {@code
   * long[1]}. At first all get the lowest rank's values.
   */
  public ElasticState register(String name, Tensor tensor) {
    registered.add(name, tensor);
    return this;
  }

  /**
   * Adds this rank's part of a tensor that is divided among the ranks, end to end in rank order.
   * After each step it is mirrored on another rank, on another host if there is one, from which a
   * replacement gets it back. It implies {@link #requireAllRanks}.
   */
  public ElasticState registerShard(String name, Tensor part) {
    requireAllRanks().register(name, part);
    shardNames.add(name);
    return this;
  }

  /**
   * Makes every step run with all slots filled. A step in which a rank is lost is undone, and taken
   * again once a replacement has come, so failures do not change the result. For that, the state is
   * copied after each step.
   */
  public ElasticState requireAllRanks() {
    registered.checkOpen("require all ranks");
    if (group.isSubgroup()) {
      throw new IllegalStateException(
          "A subgroup admits no replacement, so it cannot wait for one. Use the root group.");
    }
    needsAllRanks = true;
    return this;
  }

  /**
   * Starts from this checkpoint if it exists, and saves to it: every so many steps, when any rank
   * gets SIGTERM, and at the end of {@link #run}. The lowest member reads and writes it, so every
   * rank must reach it.
   *
   * @param everySteps zero for none in between
   */
  public ElasticState useCheckpoint(Path file, long everySteps) {
    registered.checkOpen("use a checkpoint");
    checkpoints = new CheckpointSchedule(file, everySteps);
    return this;
  }

  /**
   * Sets how often the ranks compare their states. The default is every 100 steps, and zero means
   * never.
   */
  public ElasticState checkEvery(long steps) {
    registered.checkOpen("change the checks");
    replication.checkEvery(steps);
    return this;
  }

  /** Returns how many steps the job has completed, with those from before this rank joined. */
  public long step() {
    return replication.step();
  }

  /**
   * Returns whether this rank is a joiner whose program has yet to reach the {@link #run} that the
   * others are in. Until then it must skip any collectives of its own.
   */
  public boolean isCatchingUp() {
    return replication.isNewcomer();
  }

  /**
   * Takes steps until the job has completed that many in all. Returns false if this rank has been
   * asked to stop before that, and should close its group. It may be called again with a larger
   * number; a joiner's calls return at once until they reach the others'.
   *
   * @throws io.muster.core.DivergenceException if the ranks' states differ by more than rounding
   * @throws UncheckedIOException if the checkpoint cannot be read or written
   */
  public <E extends Exception> boolean run(long steps, Step<E> body) throws E {
    while (sync(steps)) {
      try {
        body.run(step());
      } catch (EvictedException e) {
        replication.onEvicted(e);
      } catch (RankFailedException | RevokedException e) {
        isInStep = false;
        recoverFrom(e);
      }
    }
    return step() >= steps;
  }

  /**
   * Does what {@link #run} does between steps, for a loop of the program's own, and returns whether
   * to take another. The next call counts that step. The loop must catch {@link EvictedException}
   * from its own collectives.
   */
  public boolean sync(long steps) {
    begin();
    if (isInStep) {
      isInStep = false;
      replication.setStep(step() + 1);
    }
    Verdict verdict = Verdict.EXCHANGE_AGAIN;
    while (verdict == Verdict.EXCHANGE_AGAIN) {
      try {
        verdict = exchangeAndAct(steps);
      } catch (EvictedException e) {
        replication.onEvicted(e);
      } catch (RankFailedException | RevokedException e) {
        recoverFrom(e);
      } catch (IOException e) {
        throw new UncheckedIOException(e.getMessage(), e);
      }
    }
    epoch = group.view().epoch();
    isInStep = verdict == Verdict.GO_ON;
    isAheadOfCommit = isInStep;
    return isInStep;
  }

  private void begin() {
    registered.seal();
    if (needsAllRanks && commit == null) {
      commit = new Commit(group, variables(false), variables(true));
    }
  }

  private List<Variable> variables(boolean sharded) {
    return registered.variables().stream()
        .filter(each -> shardNames.contains(each.spec().name()) == sharded)
        .toList();
  }

  /**
   * Undoes the step that a loss has broken off. It revokes the group first, because a failed
   * message ends a step on only some ranks. It rethrows if no rank was lost, or if the job goes on
   * without lost ranks: that has no copy to return to, and has chosen its policy in order to be
   * told.
   */
  private void recoverFrom(MusterException failure) {
    if (!needsAllRanks) {
      throw failure;
    }
    for (boolean resumed = false; !resumed; ) {
      try {
        group.revoke("a rank was lost");
        group.resume();
        resumed = true;
      } catch (EvictedException e) {
        replication.onEvicted(e);
        return;
      } catch (RankFailedException | RevokedException again) {
        Log.debug("A further rank was lost.", again);
      }
    }
    if (group.view().epoch() == epoch) {
      throw failure;
    }
    var _ = rollBackIfDisturbed();
    epoch = group.view().epoch();
  }

  /** Undoes a step during which the members have changed, and returns whether it did. */
  private boolean rollBackIfDisturbed() {
    if (commit == null || !commit.exists() || !isAheadOfCommit || group.view().epoch() == epoch) {
      return false;
    }
    replication.setStep(commit.rollBack());
    isAheadOfCommit = false;
    return true;
  }

  private Verdict exchangeAndAct(long steps) throws IOException {
    if (!group.isMember() && group.shutdownRequested()) {
      return Verdict.STOP;
    }
    if (replication.joinIfOutside()) {
      epoch = -1;
      hasLoaded = false;
      savedStep = -1;
      discardCommit(false);
    } else if (replication.isNewcomer() && commit != null && !commit.exists()) {
      discardCommit(false); // The program has joined by itself, so it looked like a founder.
    }
    var _ = rollBackIfDisturbed();
    SyncReport own = report(steps);
    SortedMap<Integer, byte[]> notes =
        replication.exchange(own.encode(), () -> TensorBytes.digestOfCompared(variables(false)));
    if (notes == null || rollBackIfDisturbed() || !replication.checkIfDue()) {
      return Verdict.EXCHANGE_AGAIN;
    }
    List<SyncReport> reports = notes.values().stream().map(SyncReport::decode).toList();
    boolean anyStopping = reports.stream().anyMatch(SyncReport::stopping);
    preemptionsEndNs = anyStopping ? System.nanoTime() + Preemptions.SPREAD_NS : preemptionsEndNs;
    hasLoaded = reports.stream().anyMatch(SyncReport::hasLoaded);
    savedStep = reports.stream().anyMatch(SyncReport::hasSaved) ? step() : -1;
    if (needsAllRanks && reports.size() < group.size()) {
      return own.stopping() ? Verdict.STOP : awaitReplacements(notes.keySet(), reports);
    }
    LongSummaryStatistics goals = reports.stream().mapToLong(SyncReport::steps).summaryStatistics();
    if (replication.isAnyLoopBehind(goals)) {
      boolean restored = commit != null && restoreIfCommittedIn(goals.getMin(), commit, reports);
      return steps == goals.getMin() && !restored ? Verdict.STOP : Verdict.EXCHANGE_AGAIN;
    }
    replication.onCaughtUp();
    boolean isDone = step() >= steps;
    boolean saves =
        savedStep < 0
            && checkpoints != null
            && (isDone || anyStopping || checkpoints.isDueAt(step()));
    boolean isSettled =
        hasLookedForCheckpoint()
            && (!(isDone || saves) || replication.check())
            && (commit != null
                ? tryCommit(commit, steps, reports)
                : group.isSubgroup() || group.admitWaiting().isEmpty())
            && (!saves || trySave())
            && (!needsAllRanks || group.view().active().size() == group.size());
    if (!isSettled) {
      return Verdict.EXCHANGE_AGAIN;
    }
    boolean stops =
        own.stopping() || (anyStopping && checkpoints != null && Preemptions.awaitOwn(group));
    return isDone || stops ? Verdict.STOP : Verdict.GO_ON;
  }

  private SyncReport report(long steps) {
    boolean expectsPreemptions = System.nanoTime() - preemptionsEndNs < 0;
    return new SyncReport(
        steps,
        group.shutdownRequested(),
        expectsPreemptions,
        hasLoaded,
        savedStep == step(),
        step() == 0 && !replication.hasReadCheckpoint(),
        commit == null ? null : commit.status());
  }

  private Verdict awaitReplacements(Set<Integer> present, List<SyncReport> reports) {
    if (reports.stream().anyMatch(report -> report.stopping() || report.expectsPreemptions())) {
      Threads.pause(Preemptions.POLL);
    } else {
      List<Integer> missing = Ranks.where(group.size(), rank -> !present.contains(rank));
      if (group.rank() == Collections.min(present)) {
        Log.warn(
            "The job needs all its ranks, and waits for a replacement of "
                + Ranks.name(missing)
                + ". If nothing restarts it, start one as a joiner.");
      }
      group.recoverRanks(missing.stream().mapToInt(Integer::intValue).toArray());
    }
    return Verdict.EXCHANGE_AGAIN;
  }

  /** Returns true if it had looked before. Otherwise it does so, which takes another exchange. */
  private boolean hasLookedForCheckpoint() throws IOException {
    if (checkpoints == null || hasLoaded) {
      return true;
    }
    try {
      savedStep = loadNow(checkpoints.file()) ? step() : -1;
      hasLoaded = true;
    } catch (RankFailedException e) {
      Log.debug("The checkpoint is loaded again.", e);
    }
    return false;
  }

  private boolean trySave() throws IOException {
    try {
      replication.saveTogether(requireNonNull(checkpoints).file(), shards());
      savedStep = step();
      return true;
    } catch (RankFailedException e) {
      Log.debug("The checkpoint is saved again.", e);
      return false;
    }
  }

  /**
   * Returns true once all ranks have committed this step. Replacements get their shards first,
   * which takes another exchange.
   */
  private boolean tryCommit(Commit own, long goal, List<SyncReport> reports) {
    List<Commit.Status> all = statusesOf(reports);
    if (Commit.areComplete(all, reports.stream().allMatch(SyncReport::isFresh))) {
      own.make(step(), goal, all);
      isAheadOfCommit = false;
      return true;
    }
    List<Integer> lost = Commit.unrecoverable(all);
    if (lost.isEmpty()) {
      own.restore(step(), goal, all);
      return false;
    }
    String loss = "The shards of " + Ranks.name(lost) + " were lost together with their mirrors.";
    if (checkpoints == null || all.stream().noneMatch(Commit.Status::hasShards)) {
      throw new IllegalStateException(
          loss + " There is no checkpoint to return to: see useCheckpoint.");
    }
    Log.warn(loss + " The job returns to its checkpoint.");
    discardCommit(false);
    hasLoaded = false;
    return false;
  }

  /**
   * Gives a replacement its shards if it has reached the run in which they were mirrored, so that
   * it repeats whatever the program does to them after that run. Returns whether it did.
   */
  private boolean restoreIfCommittedIn(long goal, Commit own, List<SyncReport> reports) {
    List<Commit.Status> all = statusesOf(reports);
    boolean restores =
        all.stream().anyMatch(each -> each.exists() && each.goal() == goal)
            && !Commit.areComplete(all, false)
            && Commit.unrecoverable(all).isEmpty();
    if (restores) {
      own.restore(step(), goal, all);
    }
    return restores;
  }

  private static List<Commit.Status> statusesOf(List<SyncReport> reports) {
    return reports.stream().map(report -> requireNonNull(report.commit())).toList();
  }

  private void discardCommit(boolean hasShards) {
    if (commit != null) {
      commit.discard(hasShards);
    }
  }

  private Shards shards() {
    return new Shards(group, variables(true));
  }

  private boolean loadNow(Path file) throws IOException {
    try {
      boolean found = replication.load(file, shards());
      if (found) {
        discardCommit(true);
      }
      return found;
    } catch (RankFailedException | RevokedException e) {
      discardCommit(false);
      throw e;
    }
  }

  /**
   * Loads a checkpoint, which any number of ranks may have saved. All members call it, before or
   * between runs, and the lowest reads the file. Returns false if there is no such file. A joiner's
   * call reads nothing and returns true, because it is given the running job's state.
   *
   * @throws IllegalArgumentException naming the tensor, if the checkpoint has other ones. Nothing
   *     has changed then.
   * @throws RankFailedException if there are shards, and a rank is lost. {@link #useCheckpoint}
   *     waits for its replacement instead.
   */
  public boolean load(Path file) throws IOException {
    Nulls.refuse("file", file);
    checkBetweenSteps("load");
    while (!replication.isNewcomer()) {
      try {
        return loadNow(file);
      } catch (RankFailedException e) {
        if (!shardNames.isEmpty()) {
          throw e;
        }
      } catch (EvictedException e) {
        replication.onEvicted(e);
        break;
      }
    }
    return true;
  }

  /**
   * Saves a checkpoint, before or after a run. Whatever happens meanwhile, the file is the last
   * checkpoint or this one. Without shards, any one rank can call it; with shards, all must. A
   * joiner's call does nothing until it has caught up.
   */
  public void save(Path file) throws IOException {
    Nulls.refuse("file", file);
    checkBetweenSteps("save");
    if (replication.isNewcomer()) {
      return;
    } else if (shardNames.isEmpty()) {
      replication.saveAlone(file);
    } else {
      replication.saveTogether(file, shards());
    }
  }

  /** Within a step there is no telling whether the tensors are those before it or after it. */
  private void checkBetweenSteps(String action) {
    if (isInStep) {
      throw new IllegalStateException(
          "Cannot "
              + action
              + " in the middle of a step. Do that between calls of run, or call useCheckpoint.");
    }
    begin();
  }

  /**
   * Returns the step at which a checkpoint was saved, or -1 if there is no such file. A restarted
   * process can so see that its job is done.
   */
  public static long savedStep(Path file) throws IOException {
    return Checkpoint.stepOf(Nulls.refuse("file", file));
  }

  private final class Source implements StateSource {
    @Override
    public List<Variable> variables() {
      return ElasticState.this.variables(false);
    }

    @Override
    public String settings() {
      List<String> shards =
          ElasticState.this.variables(true).stream()
              .map(each -> each.spec().name() + " of " + each.spec().dtype())
              .toList();
      return "the shards %s, %s and %s"
          .formatted(
              shards.size() < 10 ? shards : shards.size() + " with the hash " + shards.hashCode(),
              needsAllRanks ? "all ranks required" : "no rank required",
              checkpoints == null
                  ? "no checkpoint"
                  : "a checkpoint every " + checkpoints.everySteps() + " steps");
    }
  }
}
