package io.muster.p2p;

import io.muster.core.DType;
import org.jspecify.annotations.Nullable;

/**
 * A message that has come before its receive.
 *
 * @param inbox the one it came through, whose peer may since have been replaced
 * @param credits what it holds of its sender's credit
 * @param payload null if it waits at the sender, under {@code id}
 */
@SuppressWarnings("ArrayRecordComponent") // Never compared.
record Envelope(
    Inbox inbox,
    int source,
    int tag,
    DType dtype,
    long count,
    int credits,
    int id,
    byte @Nullable [] payload) {}
