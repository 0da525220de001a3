package io.muster.state.internal;

import io.muster.ProcessGroup;
import io.muster.core.DType;
import io.muster.core.Tensor;
import io.muster.core.internal.Ranks;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.function.BiConsumer;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/**
 * The state after the last step that all ranks completed, to which a job that needs every rank
 * returns when it loses one. Each rank keeps a copy of its own state, and one other rank, its
 * <em>keeper</em>, a <em>mirror</em> of its shards.
 *
 * <p>Invariant: all survivors have the commit of the same step. Mirrors travel in one collective,
 * which has one outcome, and the last commit is replaced only once that has succeeded over all
 * slots.
 */
public final class Commit {
  /**
   * What a rank says of its commit in an exchange.
   *
   * @param hasShards whether its shards are those of the job's state, as a joiner's are not
   * @param goal the argument of the {@code run} in which the commit was made
   * @param mirrored the ranks whose mirrors it keeps, and the bytes of each
   */
  public record Status(
      MirrorPlacement.Place place,
      long shardBytes,
      boolean hasShards,
      boolean exists,
      long goal,
      SortedMap<Integer, Long> mirrored) {
    public void encode(Encoder out) {
      out.putLong(place.machine())
          .putLong(place.host())
          .putLong(shardBytes)
          .putBoolean(hasShards)
          .putBoolean(exists)
          .putLong(goal);
      out.putRanks(mirrored.keySet()).putLongs(mirrored.values());
    }

    public static Status decode(Decoder in) {
      Status status =
          new Status(
              new MirrorPlacement.Place(in.getLong(), in.getLong()),
              in.getLong(),
              in.getBoolean(),
              in.getBoolean(),
              in.getLong(),
              new TreeMap<>());
      List<Integer> ranks = in.getRanks();
      Iterator<Long> bytes = in.getLongs().iterator();
      ranks.forEach(rank -> status.mirrored.put(rank, bytes.next()));
      return status;
    }
  }

  private static final MemorySegment EMPTY = Arena.global().allocate(0);

  private final ProcessGroup group;
  private final List<Variable> replicated;
  private final List<Variable> shards;
  private final MirrorPlacement.Place place = MirrorPlacement.Place.ofThisProcess();

  // Each is its variables' bytes, end to end.
  private final MemorySegment replicatedCopy;
  private MemorySegment shardsCopy;
  private MemorySegment mirrors = EMPTY;

  // These take the next commit's bytes, until that has succeeded.
  private MemorySegment nextShardsCopy;
  private MemorySegment nextMirrors = EMPTY;

  private SortedMap<Integer, Long> mirrored = new TreeMap<>();
  private List<MirrorPlacement.Place> places = List.of();
  private int[] keepers = {};
  private long step = -1;
  private long goal;
  private boolean hasShards;

  public Commit(ProcessGroup group, List<Variable> replicated, List<Variable> shards) {
    this.group = group;
    this.replicated = replicated;
    this.shards = shards;
    hasShards = group.isMember();
    replicatedCopy = allocate(bytesOf(replicated));
    shardsCopy = allocate(bytesOf(shards));
    nextShardsCopy = allocate(bytesOf(shards));
  }

  private static long bytesOf(List<Variable> variables) {
    return variables.stream().mapToLong(each -> each.spec().byteSize()).sum();
  }

  private static MemorySegment allocate(long bytes) {
    return Arena.ofAuto().allocate(bytes, Long.BYTES);
  }

  public boolean exists() {
    return step >= 0;
  }

  /** Drops the commit, because the state has been replaced or lost. */
  public void discard(boolean hasShards) {
    this.hasShards = hasShards;
    step = -1;
    mirrored = new TreeMap<>();
  }

  public Status status() {
    return new Status(place, shardsCopy.byteSize(), hasShards, exists(), goal, mirrored);
  }

  /** Commits the present state. A collective of all slots, whose statuses it is given. */
  public void make(long atStep, long atGoal, List<Status> all) {
    pack(shards, nextShardsCopy);
    if (!shards.isEmpty()) {
      List<MirrorPlacement.Place> now = all.stream().map(Status::place).toList();
      keepers = now.equals(places) ? keepers : MirrorPlacement.keepers(now);
      places = now;
      SortedMap<Integer, Long> kept = new TreeMap<>();
      Ranks.where(all.size(), rank -> keepers[rank] == group.rank())
          .forEach(rank -> kept.put(rank, all.get(rank).shardBytes));
      long bytes = kept.values().stream().mapToLong(Long::longValue).sum();
      nextMirrors = nextMirrors.byteSize() == bytes ? nextMirrors : allocate(bytes);
      exchange(
          nextShardsCopy,
          Map.of(keepers[group.rank()], nextShardsCopy.byteSize()),
          nextMirrors,
          kept);
      MemorySegment old = mirrors;
      mirrors = nextMirrors;
      nextMirrors = old;
      mirrored = kept;
    }
    keepOwn(atStep, atGoal);
  }

  private void keepOwn(long atStep, long atGoal) {
    goal = atGoal;
    MemorySegment old = shardsCopy;
    shardsCopy = nextShardsCopy;
    nextShardsCopy = old;
    pack(replicated, replicatedCopy);
    step = atStep;
    hasShards = true;
  }

  /** Puts this rank's state back to the commit, and returns its step. */
  public long rollBack() {
    unpack(replicatedCopy, replicated);
    unpack(shardsCopy, shards);
    return step;
  }

  /**
   * Returns whether every rank has its shards. Until the first commit of a fresh job, a
   * replacement's own are the right ones.
   */
  public static boolean areComplete(List<Status> all, boolean isFresh) {
    return all.stream().allMatch(each -> each.hasShards || each.shardBytes == 0)
        || (isFresh && all.stream().noneMatch(Status::exists));
  }

  /** Returns the ranks that lack their shards, and of which nobody has a mirror. */
  public static List<Integer> unrecoverable(List<Status> all) {
    Set<Integer> mirrored =
        all.stream().flatMap(each -> each.mirrored.keySet().stream()).collect(Collectors.toSet());
    return Ranks.where(
        all.size(),
        rank ->
            !all.get(rank).hasShards && all.get(rank).shardBytes > 0 && !mirrored.contains(rank));
  }

  /**
   * Gives the ranks that have no commit their shards, from the mirrors. A collective of all slots,
   * which have the replicated state of that step.
   */
  public void restore(long atStep, long atGoal, List<Status> all) {
    Map<Integer, Long> incoming = new HashMap<>();
    for (int keeper = 0; keeper < all.size(); keeper++) {
      for (Map.Entry<Integer, Long> mirror : all.get(keeper).mirrored.entrySet()) {
        Status owner = all.get(mirror.getKey());
        if (owner.shardBytes != mirror.getValue()) {
          throw new IllegalStateException(
              "The shards of rank %d have %d bytes, but those of its predecessor had %d. Give a rank the same shards each time. A joiner knows the size of the group only if it is given one, or after join()."
                  .formatted(mirror.getKey(), owner.shardBytes, mirror.getValue()));
        } else if (!exists() && mirror.getKey() == group.rank()) {
          incoming.put(keeper, mirror.getValue());
        }
      }
    }
    SortedMap<Integer, Long> outgoing = new TreeMap<>(mirrored);
    outgoing.keySet().removeIf(rank -> all.get(rank).exists);
    try (Tensor wanted = Tensor.allocate(DType.INT8, mirrors.byteSize())) {
      long from = 0;
      long to = 0;
      for (Map.Entry<Integer, Long> mirror : mirrored.entrySet()) {
        if (outgoing.containsKey(mirror.getKey())) {
          MemorySegment.copy(mirrors, from, wanted.segment(), to, mirror.getValue());
          to += mirror.getValue();
        }
        from += mirror.getValue();
      }
      exchange(
          wanted.segment().asSlice(0, to), outgoing, exists() ? EMPTY : nextShardsCopy, incoming);
    }
    if (!exists()) {
      unpack(nextShardsCopy, shards);
      keepOwn(atStep, atGoal);
    }
  }

  private void exchange(
      MemorySegment out, Map<Integer, Long> sent, MemorySegment in, Map<Integer, Long> received) {
    Shards.requireAllRanks(
        group,
        group.allToAll(
            Tensor.wrap(out, DType.INT8),
            countsOf(sent),
            Tensor.wrap(in, DType.INT8),
            countsOf(received)));
  }

  private long[] countsOf(Map<Integer, Long> bytes) {
    return IntStream.range(0, group.size())
        .mapToLong(rank -> bytes.getOrDefault(rank, 0L))
        .toArray();
  }

  private static void pack(List<Variable> variables, MemorySegment bytes) {
    inParts(
        variables,
        bytes,
        (variable, part) -> variable.read(tensor -> TensorBytes.of(tensor).read(0, part)));
  }

  private static void unpack(MemorySegment bytes, List<Variable> variables) {
    inParts(
        variables,
        bytes,
        (variable, part) -> variable.write(tensor -> TensorBytes.write(part, tensor)));
  }

  private static void inParts(
      List<Variable> variables, MemorySegment bytes, BiConsumer<Variable, MemorySegment> action) {
    long offset = 0;
    for (Variable variable : variables) {
      action.accept(variable, bytes.asSlice(offset, variable.spec().byteSize()));
      offset += variable.spec().byteSize();
    }
  }
}
