/**
 * {@link io.muster.state.ElasticState}: a job's state, which survives failures, and its
 * checkpoints.
 */
@NullMarked
package io.muster.state;

import org.jspecify.annotations.NullMarked;
