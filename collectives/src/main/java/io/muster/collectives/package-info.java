/**
 * Internal. Collective algorithms over a fixed list of peers. They know nothing of failure or time.
 *
 * <p>{@link io.muster.collectives.AlgorithmRunner} is the entry. The {@link
 * io.muster.collectives.AlgorithmSelector} picks an algorithm for each call. An algorithm learns
 * what to move from a {@code Plan}, reaches tensors only through a workspace, and reaches peers
 * only through the {@code ChunkChannel}.
 */
@NullMarked
package io.muster.collectives;

import org.jspecify.annotations.NullMarked;
