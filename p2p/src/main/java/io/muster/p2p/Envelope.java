package io.muster.p2p;

import io.muster.core.DType;
import org.jspecify.annotations.Nullable;

/**
 * A message that has come before its receive.
 *
 * @param slots what it holds of its sender's credit
 * @param payload null if it waits at the sender, under {@code id}
 */
@SuppressWarnings("ArrayRecordComponent") // Never compared.
record Envelope(
    int source, int tag, DType dtype, long count, int slots, long id, byte @Nullable [] payload) {}
