package io.muster.collectives;

import static io.muster.collectives.AlgorithmId.BARRIER;
import static io.muster.collectives.AlgorithmId.BINARY_TREE;
import static io.muster.collectives.AlgorithmId.CHAIN;
import static io.muster.collectives.AlgorithmId.CHAIN_SCAN;
import static io.muster.collectives.AlgorithmId.DEVICE_ONE_STEP;
import static io.muster.collectives.AlgorithmId.DEVICE_TWO_STEPS;
import static io.muster.collectives.AlgorithmId.DIRECT_COPY;
import static io.muster.collectives.AlgorithmId.DIRECT_REDUCTION;
import static io.muster.collectives.AlgorithmId.DISSEMINATION_ALL_GATHER;
import static io.muster.collectives.AlgorithmId.HIERARCHICAL;
import static io.muster.collectives.AlgorithmId.HIERARCHICAL_TREE;
import static io.muster.collectives.AlgorithmId.ONE_SHOT;
import static io.muster.collectives.AlgorithmId.REDUCE_SCATTER_ALL_GATHER;
import static io.muster.collectives.AlgorithmId.SMALL_ALL_GATHER;
import static io.muster.collectives.AlgorithmId.STAGED_DIRECT_REDUCTION;
import static io.muster.collectives.AlgorithmId.STAGED_REDUCE_SCATTER_ALL_GATHER;
import static io.muster.collectives.AlgorithmId.WIDE_TREE;

import io.muster.collectives.Signature.Kind;
import io.muster.transport.Frame;
import java.util.List;

/**
 * Chooses the algorithm for a collective. The choice is a pure function of what all ranks agree on,
 * so they all make the same one without a word to each other.
 */
public record AlgorithmSelector(Tuning tuning) {
  /**
   * Where the ranks are.
   *
   * @param slots the filled slots, in ascending order
   * @param hosts how many hosts they are on
   */
  public record Topology(List<Integer> slots, int hosts) {}

  /** Where a collective's tensors are. */
  public enum MemoryKind {
    HOST,
    /**
     * On the host, with elements that have no partial result over some of the ranks: integers that
     * are averaged, or fused tensors of several dtypes.
     */
    HOST_WITHOUT_PARTIALS,
    DEVICE
  }

  /** Returns the algorithm for a call whose root, if it has one, is in a filled slot. */
  public AlgorithmId choose(Signature call, Topology topology, MemoryKind memory) {
    AlgorithmId forced = tuning.algorithm();
    int ranks = topology.slots().size();
    long bytes = call.byteSize();
    if (forced != null && canRun(forced, call, topology, memory)) {
      return forced;
    } else if (call.kind() == Kind.BARRIER) {
      return BARRIER;
    } else if (memory == MemoryKind.DEVICE) {
      boolean large =
          ranks > tuning.deviceOneStepMaxRanks()
              || bytes * (ranks - 1) > tuning.deviceOneStepMaxBytes();
      return large && canRun(DEVICE_TWO_STEPS, call, topology, memory)
          ? DEVICE_TWO_STEPS
          : DEVICE_ONE_STEP;
    } else if (ranks <= tuning.oneShotMaxRanks() && fitsOneShot(call, tuning.oneShotMaxBytes())) {
      return ONE_SHOT;
    } else if (fitsSmallAllGather(
        call, topology, Math.max(tuning.smallMaxBytes(), ranks * tuning.smallMaxBytesPerRank()))) {
      return SMALL_ALL_GATHER;
    } else if (bytes == 0 && call.kind().reduces()) {
      return DIRECT_REDUCTION;
    } else if (topology.hosts() > tuning.directMaxHosts()) {
      AlgorithmId onFewLinks =
          call.kind() == Kind.ALL_GATHER ? DISSEMINATION_ALL_GATHER : HIERARCHICAL_TREE;
      if (canRun(onFewLinks, call, topology, memory)) {
        return onFewLinks;
      }
    }
    return switch (call.kind()) {
      case ALL_REDUCE -> chooseAllReduce(call, topology, memory);
      case REDUCE ->
          suitsOneStep(bytes, ranks) || ranks <= tuning.directReduceMaxRanks()
              ? chooseDirect(call, topology)
              : REDUCE_SCATTER_ALL_GATHER;
      case REDUCE_SCATTER -> chooseDirect(call, topology);
      case SCAN, EXCLUSIVE_SCAN ->
          ranks > tuning.directScanMaxRanks()
                  && !suitsOneStep(bytes, ranks)
                  && canRun(CHAIN_SCAN, call, topology, memory)
              ? CHAIN_SCAN
              : chooseDirect(call, topology);
      case BROADCAST ->
          bytes <= tuning.wideTreeMaxBytes()
              ? WIDE_TREE
              : bytes < ranks * tuning.chainMinBytesPerRank() ? BINARY_TREE : CHAIN;
      case ALL_GATHER, GATHER, SCATTER, ALL_TO_ALL, UNEVEN_ALL_TO_ALL -> DIRECT_COPY;
      case BARRIER -> BARRIER;
    };
  }

  private AlgorithmId chooseAllReduce(Signature call, Topology topology, MemoryKind memory) {
    int ranks = topology.slots().size();
    boolean oneStep = suitsOneStep(call.byteSize(), ranks);
    if (suitsStaging(call, topology)) {
      // Between two ranks, one step moves no more data than two.
      return oneStep || ranks == 2 ? STAGED_DIRECT_REDUCTION : STAGED_REDUCE_SCATTER_ALL_GATHER;
    } else if (oneStep) {
      return DIRECT_REDUCTION;
    }
    return canRun(HIERARCHICAL, call, topology, memory) ? HIERARCHICAL : REDUCE_SCATTER_ALL_GATHER;
  }

  private AlgorithmId chooseDirect(Signature call, Topology topology) {
    return suitsStaging(call, topology) ? STAGED_DIRECT_REDUCTION : DIRECT_REDUCTION;
  }

  private boolean suitsStaging(Signature call, Topology topology) {
    int ranks = topology.slots().size();
    return topology.hosts() == 1
        && ranks > 1
        && ranks <= tuning.stagingMaxRanks()
        && call.byteSize() > ranks * tuning.stagingMinBytesPerRank();
  }

  private boolean suitsOneStep(long bytes, int ranks) {
    return ranks <= tuning.directMaxRanks()
        && bytes * Math.max(2, ranks - 1) <= tuning.directMaxBytes();
  }

  /** Returns whether an algorithm gives the right result for a call, however slowly. */
  public static boolean canRun(
      AlgorithmId algorithm, Signature call, Topology topology, MemoryKind memory) {
    Kind kind = call.kind();
    int ranks = topology.slots().size();
    boolean divided = kind.dividesInput() || kind.dividesOutput();
    if (kind == Kind.BARRIER) {
      return algorithm == BARRIER;
    } else if (memory == MemoryKind.DEVICE) {
      return algorithm == DEVICE_ONE_STEP
          || (algorithm == DEVICE_TWO_STEPS && !divided && !kind.isScan() && ranks > 2);
    }
    return switch (algorithm) {
      case ONE_SHOT -> fitsOneShot(call, Long.MAX_VALUE);
      case SMALL_ALL_GATHER -> fitsSmallAllGather(call, topology, Long.MAX_VALUE);
      case DIRECT_REDUCTION, STAGED_DIRECT_REDUCTION -> kind.reduces();
      case REDUCE_SCATTER_ALL_GATHER ->
          (kind == Kind.ALL_REDUCE || kind == Kind.REDUCE) && call.byteSize() > 0;
      case CHAIN_SCAN -> kind.isScan() && call.byteSize() > 0 && memory == MemoryKind.HOST;
      case STAGED_REDUCE_SCATTER_ALL_GATHER -> kind == Kind.ALL_REDUCE && call.byteSize() > 0;
      case HIERARCHICAL ->
          kind == Kind.ALL_REDUCE
              && topology.hosts() < ranks
              && canRun(HIERARCHICAL_TREE, call, topology, memory);
      case HIERARCHICAL_TREE ->
          kind.reduces()
              && !kind.isScan()
              && call.byteSize() > 0
              && memory == MemoryKind.HOST
              && !call.isCustom() // It would leave rank order.
              && topology.hosts() > 1;
      case DISSEMINATION_ALL_GATHER -> kind == Kind.ALL_GATHER;
      case DIRECT_COPY -> divided && !kind.reduces();
      case WIDE_TREE, BINARY_TREE, CHAIN -> kind == Kind.BROADCAST;
      case BARRIER, DEVICE_ONE_STEP, DEVICE_TWO_STEPS -> false;
    };
  }

  /**
   * A custom reduction needs the commit barrier, so that no rank returns if it throws on another.
   */
  private static boolean fitsOneShot(Signature call, long maxBytes) {
    return call.kind() == Kind.ALL_REDUCE
        && !call.isCustom()
        && call.byteSize() <= Math.min(maxBytes, Frame.MAX_PAYLOAD_BYTES);
  }

  /** In an uneven all-to-all, a rank does not know how long the others' inputs are. */
  private static boolean fitsSmallAllGather(Signature call, Topology topology, long maxBytes) {
    long room =
        call.kind() == Kind.UNEVEN_ALL_TO_ALL || call.isCustom()
            ? -1
            : Math.min(maxBytes, Frame.MAX_PAYLOAD_BYTES);
    for (int peer = 0; room >= 0 && peer < topology.slots().size(); peer++) {
      room -= call.inputBytes(topology.slots().get(peer));
    }
    return room >= 0;
  }
}
