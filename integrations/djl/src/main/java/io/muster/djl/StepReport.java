package io.muster.djl;

import java.nio.ByteBuffer;
import java.util.List;
import java.util.stream.IntStream;

/**
 * What a rank tells the others in each exchange of the {@link Replica} protocol.
 *
 * @param samples how many samples its gradients come from
 * @param layout a fingerprint of what must be alike for ranks to train together
 * @param trainable a fingerprint of which parameters are not frozen
 * @param accumulators the result of {@link GlobalEvaluators#read}
 */
record StepReport(
    Intent intent,
    StateOrigin origin,
    DataPosition position,
    long samples,
    long layout,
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

  /**
   * Where a rank's training state comes from, in order of preference as the source of a transfer.
   */
  enum StateOrigin {
    /** It is the group's current state. */
    GROUP,
    /**
     * It is the group's state, but the rank has not stepped since receiving it. While catching up,
     * its program may have frozen other parameters than the group has.
     */
    RECEIVED,
    /** It is a founder's freshly initialized state, which can serve as the group's first state. */
    INITIAL,
    /** The rank is a joiner, and has no usable state. */
    NONE
  }

  private static final int FIXED_BYTES = 2 + 6 * Long.BYTES;

  /** Returns whether the rank needs no transfer, given which parameters the group trains. */
  boolean hasGroupState(long groupTrainable) {
    return origin == StateOrigin.GROUP
        || (origin == StateOrigin.RECEIVED && trainable == groupTrainable);
  }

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
