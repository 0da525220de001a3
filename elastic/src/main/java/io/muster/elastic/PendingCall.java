package io.muster.elastic;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.List;

/**
 * A rank's call of a collective that has not ended.
 *
 * @param unable whether the rank cannot take part, say for a bad argument
 * @param overdue whether the call has waited for longer than its timeout
 * @param readyToAdmit whether only the admission is left to do
 * @param awaited the ranks that it is waiting for
 */
public record PendingCall(
    CallDescription description,
    boolean unable,
    boolean overdue,
    Admission admission,
    boolean readyToAdmit,
    List<Integer> awaited) {
  void encode(Encoder out) {
    description.encode(out);
    admission.encode(out.putBoolean(unable).putBoolean(overdue));
    out.putBoolean(readyToAdmit).putRanks(awaited);
  }

  static PendingCall decode(Decoder in) {
    return new PendingCall(
        CallDescription.decode(in),
        in.getBoolean(),
        in.getBoolean(),
        Admission.decode(in),
        in.getBoolean(),
        in.getRanks());
  }
}
