/**
 * Data-parallel training for DJL that lives through failures. Start at {@link
 * io.muster.djl.ElasticTrainer}.
 */
@NullMarked
package io.muster.djl;

import org.jspecify.annotations.NullMarked;
