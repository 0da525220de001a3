package io.muster.collectives;

/** The algorithms among which the {@link AlgorithmSelector} chooses. */
public enum AlgorithmId {
  /** The {@link CommitBarrier} alone. */
  BARRIER("a barrier"),
  /** {@link OneShotAllReduce}. */
  ONE_SHOT("an all-reduce that fits in one frame"),
  /** {@link SmallAllGather}. */
  SMALL_ALL_GATHER("a collective whose inputs together fit in one frame, but no uneven all-to-all"),
  /** {@link DirectReduction}. */
  DIRECT_REDUCTION("an all-reduce, a reduce, a reduce-scatter or a scan"),
  /** {@link ReduceScatterAllGather}. */
  REDUCE_SCATTER_ALL_GATHER("an all-reduce or a reduce that is not empty"),
  /**
   * {@link DirectReduction} with long chunks, which go {@linkplain ChunkReferences by reference}.
   */
  STAGED_DIRECT_REDUCTION(DIRECT_REDUCTION.requirement),
  /** {@link ReduceScatterAllGather} likewise. */
  STAGED_REDUCE_SCATTER_ALL_GATHER("an all-reduce that is not empty"),
  /** {@link HierarchicalReduction} with a star over the hosts. */
  HIERARCHICAL("an all-reduce that is not empty, on several hosts of which one has several ranks"),
  /** {@link HierarchicalReduction} with a tree over the hosts. */
  HIERARCHICAL_TREE(
      "an all-reduce, a reduce or a reduce-scatter that is not empty, on several hosts"),
  /** {@link DisseminationAllGather}. */
  DISSEMINATION_ALL_GATHER("an all-gather"),
  /** {@link DirectCopy}. */
  DIRECT_COPY("a gather, a scatter, an all-gather or an all-to-all"),
  /** {@link TreeBroadcast} with seven children for each rank. */
  WIDE_TREE("a broadcast"),
  /** {@link TreeBroadcast} with two children for each rank. */
  BINARY_TREE("a broadcast"),
  /** {@link TreeBroadcast} with one child for each rank. */
  CHAIN("a broadcast"),
  /** {@link ChainScan}. */
  CHAIN_SCAN("a scan that is not empty, and no average of integers"),
  /** {@link DeviceExchange} in one step. */
  DEVICE_ONE_STEP("a collective on a device"),
  /** {@link DeviceExchange} in two steps. */
  DEVICE_TWO_STEPS("an all-reduce, a reduce or a broadcast on a device, on 3 ranks or more");

  private final String requirement;

  AlgorithmId(String requirement) {
    this.requirement = requirement;
  }

  /** Says in words which calls it can run. {@link AlgorithmSelector#canRun} decides that. */
  public String requirement() {
    return requirement;
  }
}
