package io.muster.elastic;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.List;

/**
 * A rank's call of a collective that has not ended, as the rank reports it to a proposer.
 *
 * @param overdue whether the call has waited for longer than its timeout
 * @param awaited the ranks that it is waiting for
 */
public record PendingCall(
    CallDescription description,
    Status status,
    boolean overdue,
    Admission admission,
    List<Integer> awaited) {
  /** How far the call has come. */
  public enum Status {
    /** It is waiting to start, or for other ranks. */
    IN_PROGRESS,
    /** The rank cannot take part, say because of a bad argument. */
    UNABLE,
    /** Only its admission is left to do. */
    READY_TO_ADMIT
  }

  void encode(Encoder out) {
    description.encode(out).putEnum(status).putBoolean(overdue);
    admission.encode(out).putRanks(awaited);
  }

  static PendingCall decode(Decoder in) {
    return new PendingCall(
        CallDescription.decode(in),
        in.getEnum(Status.class),
        in.getBoolean(),
        Admission.decode(in),
        in.getRanks());
  }
}
