package io.muster.core;

/** How the ranks' elements are combined: by one of the {@link ReduceOp}s, or by a function. */
public sealed interface Reduction permits ReduceOp, CustomReduction {}
