package io.muster.state.internal;

import static java.util.Objects.requireNonNull;

import io.muster.ProcessGroup;
import io.muster.core.DivergenceException;
import io.muster.core.EvictedException;
import io.muster.core.RankFailedException;
import io.muster.core.internal.Log;
import io.muster.core.internal.Nulls;
import io.muster.core.internal.Ranks;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.io.IOException;
import java.lang.System.Logger.Level;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.LongSummaryStatistics;
import java.util.Map;
import java.util.Set;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.function.LongSupplier;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * One rank's side in keeping the copies of a state identical. Between steps, all members make an
 * <em>exchange</em>, in which each says where its state comes from. If one lacks the group's state,
 * it is handed over. Every so many steps, the copies are compared.
 *
 * <p>All members see the same reports, so all take the same actions. A handover writes the source's
 * state, so a rank that had it already still has it if the handover throws.
 */
public final class Replication {
  /** Where a rank's state comes from, in order of preference as the source of a handover. */
  private enum Origin {
    /** It is the group's current state. */
    GROUP,
    /**
     * It was the group's when the rank was given it, but the rank's program has not taken a step
     * since.
     */
    RECEIVED,
    /** It is a founder's freshly initialized state, which can serve as the group's first state. */
    INITIAL,
    /** The rank is a joiner, and has no usable state. */
    NONE
  }

  @SuppressWarnings("ArrayRecordComponent") // Reports are never compared as wholes.
  private record Report(Origin origin, long step, long stepsPerCheck, long variant, byte[] note) {}

  /** Tells a report from the bytes of a program's own collective. */
  private static final long MAGIC = 0x4d53_5452_5354_4154L;

  private static final int MAX_NOTE_BYTES = 1 << 26;
  private static final long DEFAULT_STEPS_PER_CHECK = 100;

  private final ProcessGroup group;
  private final StateSource source;
  private final DivergenceCheck divergence;
  private Origin origin;
  private long step;
  private boolean hasReadCheckpoint;
  private long stepsPerCheck = DEFAULT_STEPS_PER_CHECK;

  /** The steps of the last handover, and at which the copies were last known to be identical. */
  private long handoverStep;

  private long checkedStep;

  /** The ranks whose origin may be {@link Origin#RECEIVED}. */
  private Set<Integer> followers = new HashSet<>();

  public Replication(ProcessGroup group, StateSource source) {
    this.group = Nulls.refuse("group", group);
    this.source = source;
    divergence = new DivergenceCheck(group, source);
    origin = group.isMember() ? Origin.INITIAL : Origin.NONE;
  }

  public long step() {
    return step;
  }

  public void setStep(long step) {
    this.step = step;
    checkedStep = Math.min(checkedStep, step);
  }

  public void checkEvery(long steps) {
    if (steps < 0) {
      throw new IllegalArgumentException(
          "The number of steps is " + steps + ". Give 1 or more, or 0 for no checks.");
    }
    stepsPerCheck = steps;
  }

  /** Returns whether a checkpoint has begun to replace this rank's initial state. */
  public boolean hasReadCheckpoint() {
    return hasReadCheckpoint;
  }

  public boolean hasState() {
    return origin != Origin.NONE;
  }

  /**
   * Returns whether this rank has come to a running job, and its program has yet to take a step in
   * it.
   */
  public boolean isNewcomer() {
    return origin == Origin.NONE || origin == Origin.RECEIVED;
  }

  /** Notes that this rank's program is in step with the others'. */
  public void onCaughtUp() {
    origin = Origin.GROUP;
  }

  /**
   * Notes that these ranks' programs skip code that the others run, and which may change the state.
   * They are given it again if it does. All members call it. Returns true if that is news, which
   * takes another exchange.
   */
  public boolean markFollowers(List<Integer> ranks) {
    origin = ranks.contains(group.rank()) ? Origin.RECEIVED : origin;
    return followers.addAll(ranks);
  }

  /**
   * Joins the group unless this rank is in it, and returns whether it did. Only a root group can be
   * joined.
   */
  public boolean joinIfOutside() {
    if (group.isMember() || group.isSubgroup()) {
      return false;
    }
    origin = Origin.NONE;
    group.join();
    return true;
  }

  /** Logs an eviction, after which {@link #joinIfOutside} joins again. In a subgroup it throws. */
  public void onEvicted(EvictedException eviction) {
    if (group.isSubgroup()) {
      throw eviction;
    }
    origin = Origin.NONE;
    Log.warn("The " + source.noun() + " joins again. " + eviction.getMessage());
  }

  /**
   * Makes an exchange. Returns each member's note if all have the same state. Otherwise it works
   * towards that and returns null, and the caller makes another exchange.
   *
   * @param variant gives a fingerprint of what a newcomer's program may change as it catches up. If
   *     that differs, it is given the state again.
   */
  public @Nullable SortedMap<Integer, byte[]> exchange(byte[] note, LongSupplier variant) {
    Encoder own = new Encoder().putLong(MAGIC).putEnum(origin).putLong(step).putLong(stepsPerCheck);
    own.putLong(followers.isEmpty() ? 0 : variant.getAsLong()).putBytes(note);
    SortedMap<Integer, Report> reports = new TreeMap<>();
    group
        .allGatherBytes(own.toByteArray())
        .forEach((rank, bytes) -> reports.put(rank, decode(bytes)));

    int giver =
        Collections.min(reports.entrySet(), Comparator.comparing(each -> each.getValue().origin))
            .getKey();
    Report best = requireNonNull(reports.get(giver));
    if (best.origin == Origin.NONE) {
      throw new IllegalStateException(
          "Every rank that had the "
              + source.noun()
              + " has died. Start the job again, from a checkpoint.");
    }
    List<Integer> holders =
        ranks(
            reports,
            each ->
                each.origin == Origin.GROUP
                    || (each.origin == Origin.RECEIVED && each.variant == best.variant));
    List<Integer> elsewhere =
        ranks(reports, each -> each.origin == Origin.GROUP && each.step != best.step);
    if (!elsewhere.isEmpty()) {
      throw new DivergenceException(
          "Rank %d has taken %d steps, and %s another number."
              .formatted(giver, best.step, Ranks.name(elsewhere)),
          elsewhere);
    }
    followers = new HashSet<>(ranks(reports, each -> each.origin != Origin.GROUP));
    if (holders.size() < reports.size()) {
      startOverIfLost(
          () -> {
            // The handover would hide a difference among those that have the state.
            compare(best.stepsPerCheck > 0 ? holders : List.of(), best.step);
            handOver(giver, best.origin != Origin.INITIAL);
          });
      return null;
    }
    SortedMap<Integer, byte[]> notes = new TreeMap<>();
    reports.forEach((rank, report) -> notes.put(rank, report.note));
    return notes;
  }

  private Report decode(byte[] bytes) {
    Decoder in = new Decoder(bytes);
    if (bytes.length < Long.BYTES || in.getLong() != MAGIC) {
      throw new IllegalStateException(
          "A rank called allGatherBytes where the others are in their "
              + source.noun()
              + ". Make the same calls on every rank.");
    }
    return new Report(
        in.getEnum(Origin.class),
        in.getLong(),
        in.getLong(),
        in.getLong(),
        in.getBytes(MAX_NOTE_BYTES));
  }

  private static List<Integer> ranks(Map<Integer, Report> reports, Predicate<Report> test) {
    return reports.entrySet().stream()
        .filter(each -> test.test(each.getValue()))
        .map(Map.Entry::getKey)
        .toList();
  }

  /** Returns false if the rank that the others were reading from has been lost. */
  private boolean startOverIfLost(Runnable action) {
    try {
      action.run();
      return true;
    } catch (RankFailedException e) {
      Log.log(
          Level.INFO,
          "The transfer of the " + source.noun() + " starts over. " + e.getMessage(),
          null);
      return false;
    }
  }

  /**
   * Calls {@link #check} if it is time to. What a joiner was not given shows in its first steps, so
   * checks come 1, 2, 4 and so on steps after a handover.
   */
  public boolean checkIfDue() {
    return step - checkedStep < Math.min(stepsPerCheck, checkedStep - handoverStep) || check();
  }

  /**
   * Compares the copies now, unless they have been since the last step. All members call it, after
   * an exchange. Returns false if one more is needed.
   */
  public boolean check() {
    return step == checkedStep
        || startOverIfLost(
            () -> compare(stepsPerCheck > 0 ? group.view().active() : List.of(), step));
  }

  private void compare(List<Integer> holders, long atStep) {
    if (holders.size() > 1) {
      divergence.run(holders, atStep, atStep - checkedStep);
    }
    checkedStep = origin == Origin.NONE ? checkedStep : atStep;
  }

  /**
   * Gives every member one rank's state. Those that cannot take it leave the group if the job has
   * begun. Before that, every rank throws.
   */
  private void handOver(int giver, boolean hasBegun) {
    Encoder header = new Encoder();
    if (group.rank() == giver) {
      TensorSpec.encodeAll(Variable.specsOf(source.variables()), header);
      header.putString(settings()).putLong(step).putBytes(source.handoverNote());
    }
    Decoder in = new Decoder(group.broadcastBytes(header.toByteArray(), giver));
    List<TensorSpec> specs = TensorSpec.decodeAll(in);
    List<Variable> variables = source.variablesToTake(specs);
    String theirSettings = in.getString(Decoder.MAX_TEXT_BYTES);
    String problem =
        TensorSpec.firstDifference(Variable.specsOf(variables), specs, "rank " + giver);
    if (problem == null) {
      problem =
          theirSettings.equals(settings())
              ? ""
              : "It has %s, and rank %d has %s.".formatted(settings(), giver, theirSettings);
    }
    Map<Integer, byte[]> problems =
        new TreeMap<>(group.allGatherBytes(problem.getBytes(StandardCharsets.UTF_8)));
    problems.values().removeIf(text -> text.length == 0);
    if (!problems.isEmpty()) {
      refuse(problems, giver, hasBegun);
      return;
    }

    Map<String, Variable> byName =
        variables.stream().collect(Collectors.toMap(each -> each.spec().name(), each -> each));
    for (TensorSpec spec : specs) {
      Variable variable = requireNonNull(byName.get(spec.name()));
      if (group.rank() == giver) {
        variable.read(tensor -> group.broadcast(tensor, giver));
      } else {
        variable.write(tensor -> group.broadcast(tensor, giver));
      }
    }
    source.onTaken(specs);
    step = in.getLong();
    handoverStep = step;
    checkedStep = step;
    source.onHandoverNote(in.getBytes(MAX_NOTE_BYTES));
    origin = hasBegun && origin != Origin.GROUP ? Origin.RECEIVED : Origin.GROUP;
  }

  private String settings() {
    return (source.settings().isEmpty() ? "" : source.settings() + ", and ")
        + "a check every "
        + stepsPerCheck
        + " steps";
  }

  private void refuse(Map<Integer, byte[]> problems, int giver, boolean hasBegun) {
    if (hasBegun && !problems.containsKey(group.rank())) {
      return;
    }
    byte[] first = problems.getOrDefault(group.rank(), problems.values().iterator().next());
    String message =
        "The %s of %s differs from that of rank %d. %s Run the same program on every rank."
            .formatted(
                source.noun(),
                Ranks.name(problems.keySet()),
                giver,
                new String(first, StandardCharsets.UTF_8));
    if (hasBegun) {
      group.close();
    }
    throw new IllegalStateException(message);
  }

  /**
   * Has the lowest member read a checkpoint, and gives all members its state. All call it. Returns
   * false if there is no such file.
   *
   * @throws RankFailedException if a rank that is needed is lost. The state is then partly the
   *     checkpoint's, so the caller must load it again.
   */
  public boolean load(Path file, Shards shards) throws IOException {
    int reader = group.view().active().getFirst();
    List<WholeShard> wholes = shards.gatheredAt(reader);
    SharedOutcome outcome = new SharedOutcome(group, reader);
    try (Checkpoint checkpoint =
        outcome.attempt(() -> Checkpoint.open(file, source, Variable.specsOf(wholes)))) {
      if (!outcome.share(checkpoint != null)) {
        return false;
      }
      // If this is broken off, the next exchange makes the copies alike again.
      origin = Origin.INITIAL;
      hasReadCheckpoint = true;
      if (checkpoint != null) {
        step = checkpoint.step();
        checkpoint.readInto(source);
      }
      wholes.forEach(
          whole -> whole.scatter(checkpoint == null ? null : checkpoint.bytesOf(whole.spec())));
    }
    handOver(reader, false);
    return true;
  }

  /** Writes a checkpoint from this rank alone. The state must have no shards. */
  public void saveAlone(Path file) throws IOException {
    Checkpoint.write(file, step, source.variables());
  }

  /**
   * Has the lowest member write a checkpoint. All call it, and all throw if it cannot be written.
   *
   * @throws RankFailedException if a rank that is needed is lost. The file then is the last
   *     checkpoint or this one.
   */
  public void saveTogether(Path file, Shards shards) throws IOException {
    int writer = group.view().active().getFirst();
    List<WholeShard> wholes = shards.gatheredAt(writer);
    SharedOutcome outcome = new SharedOutcome(group, writer);
    var _ =
        outcome.attempt(
            () -> {
              Checkpoint.write(
                  file,
                  step,
                  Stream.<Variable>concat(source.variables().stream(), wholes.stream()).toList());
              return null;
            });
    wholes.forEach(WholeShard::gatherUnlessRead);
    var _ = outcome.share(true);
  }

  /**
   * Returns whether some joiner's program is in an earlier loop than the others', who must wait for
   * it to catch up.
   *
   * @param goals the steps at which the members' current loops end
   */
  public boolean isAnyLoopBehind(LongSummaryStatistics goals) {
    return goals.getMin() < goals.getMax() && step >= goals.getMin();
  }
}
