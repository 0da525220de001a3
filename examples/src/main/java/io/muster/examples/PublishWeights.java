package io.muster.examples;

import io.muster.core.DType;
import io.muster.core.Tensor;
import io.muster.store.PublishedVersion;
import io.muster.store.TensorStore;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.Arrays;
import java.util.Map;

/**
 * A trainer publishes versions of its weights to a tensor store, and two readers each load the
 * latest whenever there is a new one. The processes share no group: only the store's address.
 *
 * <pre>
 * bin/muster store serve &amp;
 * bin/muster run -n 3 io.muster.examples.PublishWeights
 * </pre>
 */
public final class PublishWeights {
  private static final String MODEL = "policy";
  private static final int VERSIONS = 3;
  private static final int ROWS = 256;
  private static final int COLUMNS = 1001;

  private PublishWeights() {}

  /** Runs the trainer if {@code RANK} is 0, and otherwise a reader. */
  public static void main(String[] args) {
    float[] weight = new float[ROWS * COLUMNS];
    float[] bias = new float[ROWS];
    long[] step = new long[1];
    Map<String, Tensor> state =
        Map.of(
            "weight", Tensor.wrap(MemorySegment.ofArray(weight), DType.FLOAT32, ROWS, COLUMNS),
            "bias", Tensor.of(bias),
            "step", Tensor.of(step));
    try (TensorStore store = TensorStore.connect()) {
      if (System.getenv().getOrDefault("RANK", "0").equals("0")) {
        for (step[0] = 1; step[0] <= VERSIONS; step[0]++) {
          Arrays.fill(weight, (float) step[0]);
          Arrays.fill(bias, (float) -step[0]);
          System.out.println("published version " + store.publish(MODEL, state));
        }
      } else {
        for (long loaded = 0; step[0] < VERSIONS; ) {
          loaded = loadNext(store, loaded, state);
          System.out.println(
              "version %d has step %d, weight %s and bias %s"
                  .formatted(loaded, step[0], weight[0], bias[0]));
        }
      }
    }
  }

  /** Waits for a version after this one, copies it into the tensors, and returns its number. */
  private static long loadNext(TensorStore store, long loaded, Map<String, Tensor> state) {
    try (PublishedVersion version =
        store
            .awaitVersion(MODEL, loaded, Duration.ofMinutes(1))
            .orElseThrow(
                () ->
                    new IllegalStateException(
                        "The trainer has published nothing for a minute. Is it running?"))) {
      version.getInto(state);
      return version.number();
    }
  }
}
