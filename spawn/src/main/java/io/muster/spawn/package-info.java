/**
 * Internal. Starts, watches and stops the rank processes of one host, for the launcher and for
 * tests.
 *
 * <h2>Workarounds for the JVM's start-up</h2>
 *
 * <p>A fresh JVM must load and compile Muster's code while the job is already running. Four classes
 * exist only to lessen that cost, and none affects a result:
 *
 * <ul>
 *   <li>{@code StartupCache} gives launched ranks the JVM's ahead-of-time cache, and flags that put
 *       off the optimizing compiler.
 *   <li>{@code AotTrainingRun} is the short job from which that cache is recorded.
 *   <li>{@code RecoveryWarmUp}, in the artifact {@code muster}, runs a recovery on an in-memory
 *       network, so that the first real failure finds that code loaded.
 *   <li>{@code Segments}, in {@code muster-core}, accesses memory in ways whose speed does not
 *       depend on what the JIT compiler has seen so far.
 * </ul>
 *
 * <p>The section "Whole jobs" of {@code docs/performance.md} compares launched ranks with plain
 * {@code java}, and its section "Recovery" times a recovery.
 */
@NullMarked
package io.muster.spawn;

import org.jspecify.annotations.NullMarked;
