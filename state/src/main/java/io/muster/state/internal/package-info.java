/** Internal. The protocols behind {@code ElasticState}, which {@code ElasticTrainer} runs too. */
@NullMarked
package io.muster.state.internal;

import org.jspecify.annotations.NullMarked;
