package io.muster.djl;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.List;

/**
 * What a rank tells the others in each exchange of the {@link Replica} protocol.
 *
 * @param place where a step at {@code position} leaves the job
 * @param hasTrained whether it has made a backward pass in the pass of {@code position}
 * @param stopping whether its JVM has been asked to stop
 * @param trainable a fingerprint of which parameters are not frozen
 * @param accumulators the result of {@link GlobalEvaluators#read}
 */
record StepReport(
    Intent intent,
    DataPosition position,
    EpochPosition place,
    Accumulation.Summary accumulated,
    boolean hasTrained,
    boolean stopping,
    long trainable,
    List<Double> accumulators) {
  /** What a rank is waiting for. */
  enum Intent {
    /** Its program has called {@code step}. */
    STEP,
    /** It has no more batches in its pass. */
    END_OF_PASS,
    /** It is starting or has rejoined, and needs the group's state and position. */
    SYNC
  }

  byte[] encode() {
    Encoder out =
        Encoder.of(intent)
            .putLong(position.pass())
            .putLong(position.offset())
            .putLong(position.dataset());
    out.putLong(place.epoch())
        .putLong(place.offset())
        .putLong(place.order())
        .putLong(place.samples());
    accumulated.encode(out);
    out.putBoolean(hasTrained).putBoolean(stopping).putLong(trainable);
    return out.putLongs(accumulators.stream().map(Double::doubleToRawLongBits).toList())
        .toByteArray();
  }

  static StepReport decode(byte[] bytes) {
    Decoder in = new Decoder(bytes);
    return new StepReport(
        in.getEnum(Intent.class),
        new DataPosition(in.getLong(), in.getLong(), in.getLong()),
        new EpochPosition(in.getLong(), in.getLong(), in.getLong(), in.getLong()),
        Accumulation.Summary.decode(in),
        in.getBoolean(),
        in.getBoolean(),
        in.getLong(),
        in.getLongs().stream().map(Double::longBitsToDouble).toList());
  }
}
