package io.muster.djl;

import java.nio.ByteBuffer;
import java.util.List;
import java.util.stream.IntStream;

/**
 * What a rank tells the others at the start of a round.
 *
 * @param samples how many its gradients are from
 * @param layout a fingerprint of what must be alike for ranks to train together
 * @param trainable one of which parameters are not frozen
 * @param accumulators see {@link GlobalEvaluators}
 */
record StepReport(
    Intent intent,
    StateOrigin origin,
    DataPosition position,
    long samples,
    long layout,
    long trainable,
    List<Double> accumulators) {
  /** Why a rank has come. */
  enum Intent {
    /** Its program has called {@code step}. */
    STEP,
    /** It has no more batches in its pass. */
    END_OF_PASS,
    /** It is starting, or starting again, and does not know where the others are. */
    SYNC
  }

  /** What a rank's parameters are worth, the best first. */
  enum StateOrigin {
    /** They are the group's. */
    GROUP,
    /** Likewise, but it is new, and its program may have frozen others while it caught up. */
    RECEIVED,
    /** It was there from the start, so they would do as the first ones. */
    INITIAL,
    NONE
  }

  private static final int FIXED_BYTES = 2 + 6 * Long.BYTES;

  byte[] encode() {
    ByteBuffer out = ByteBuffer.allocate(FIXED_BYTES + accumulators.size() * Double.BYTES);
    out.put((byte) intent.ordinal()).put((byte) origin.ordinal());
    out.putLong(position.pass()).putLong(position.offset()).putLong(position.dataset());
    out.putLong(samples).putLong(layout).putLong(trainable);
    accumulators.forEach(out::putDouble);
    return out.array();
  }

  static StepReport decode(byte[] bytes) {
    if (bytes.length < FIXED_BYTES) {
      throw new IllegalStateException(
          "A rank called allGatherBytes where the others are in their trainer. Make the same calls on every rank.");
    }
    ByteBuffer in = ByteBuffer.wrap(bytes);
    List<Double> accumulators =
        IntStream.range(0, (bytes.length - FIXED_BYTES) / Double.BYTES)
            .mapToObj(i -> in.getDouble(FIXED_BYTES + i * Double.BYTES))
            .toList();
    return new StepReport(
        Intent.values()[in.get()],
        StateOrigin.values()[in.get()],
        new DataPosition(in.getLong(), in.getLong(), in.getLong()),
        in.getLong(),
        in.getLong(),
        in.getLong(),
        accumulators);
  }
}
