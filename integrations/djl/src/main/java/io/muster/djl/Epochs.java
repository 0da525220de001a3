package io.muster.djl;

import static java.util.Objects.requireNonNull;

import ai.djl.training.dataset.Dataset;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.TreeMap;

/**
 * Which epoch each pass of this run belongs to. An epoch ends with a pass that is trained on. A
 * joiner is given the whole history, so that its program sees the same epochs as the founders' did,
 * and so opens the same passes.
 */
final class Epochs {
  private static final int MAX_EPOCHS = 1 << 22;

  private final NavigableMap<Long, Long> byFirstPass = new TreeMap<>(Map.of(0L, 0L));

  /** The first pass over each dataset in {@link #lastOpenedEpoch}. */
  private final IdentityHashMap<Dataset, Long> firstPasses = new IdentityHashMap<>();

  private long lastOpenedEpoch;

  long of(long pass) {
    return requireNonNull(byFirstPass.floorEntry(pass)).getValue();
  }

  void onTrained(long pass) {
    startAt(pass + 1, of(pass) + 1);
  }

  void startAt(long pass, long epoch) {
    byFirstPass.put(pass, epoch);
  }

  /**
   * Returns the number of the shuffle for a new pass. It differs between any two passes over a
   * dataset, and does not depend on the epoch at which this run began.
   */
  long orderOf(long pass, Dataset dataset, boolean isNested) {
    long epoch = of(pass);
    if (isNested) {
      return epoch; // It leaves no trace, because not every rank opens it.
    } else if (epoch != lastOpenedEpoch) {
      firstPasses.clear();
      lastOpenedEpoch = epoch;
    }
    return epoch + ((pass - firstPasses.computeIfAbsent(dataset, _ -> pass)) << Integer.SIZE);
  }

  byte[] encode() {
    return new Encoder()
        .putList(
            byFirstPass.entrySet(),
            (each, out) -> out.putLong(each.getKey()).putLong(each.getValue()))
        .toByteArray();
  }

  void replaceBy(byte[] encoded) {
    List<Map.Entry<Long, Long>> entries =
        new Decoder(encoded).getList(MAX_EPOCHS, in -> Map.entry(in.getLong(), in.getLong()));
    byFirstPass.clear();
    entries.forEach(each -> startAt(each.getKey(), each.getValue()));
  }
}
