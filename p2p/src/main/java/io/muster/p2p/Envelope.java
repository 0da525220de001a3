package io.muster.p2p;

import io.muster.core.DType;
import org.jspecify.annotations.Nullable;

/**
 * An unexpected message: one that has come before its receive.
 *
 * @param inbox the one that it came through, whose peer may since have been replaced
 * @param order higher for a message that came later
 * @param credits what it holds of its sender's credits
 * @param id the number from its RTS, or zero if it is eager
 * @param payload null if the message waits at its sender for a CTS
 */
@SuppressWarnings("ArrayRecordComponent") // Only ever equal to itself.
record Envelope(
    Inbox inbox,
    int source,
    int tag,
    long order,
    DType dtype,
    long count,
    int credits,
    int id,
    byte @Nullable [] payload) {}
