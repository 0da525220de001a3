package io.muster.examples;

import io.muster.core.DType;
import io.muster.core.Tensor;
import io.muster.store.RegisteredBuffer;
import io.muster.store.TensorStore;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Optional;
import java.util.function.Supplier;

/**
 * A trainer publishes weights to a tensor store, and two readers each fetch their tensor-parallel
 * shard. The processes share no group: only the store's address.
 *
 * <pre>
 * bin/muster store serve &amp;
 * bin/muster run -n 3 io.muster.examples.PublishWeights
 * </pre>
 */
public final class PublishWeights {
  private static final int READERS = 2;
  private static final int VERSIONS = 3;
  private static final int ROWS = 256;

  /** An odd number, so that the shards are uneven. */
  private static final int COLUMNS = 1001;

  private PublishWeights() {}

  /** Runs the trainer if {@code RANK} is 0, and otherwise a reader. */
  public static void main(String[] args) throws InterruptedException {
    int rank = Integer.parseInt(System.getenv().getOrDefault("RANK", "0"));
    try (TensorStore store = TensorStore.connect()) {
      if (rank == 0) {
        train(store);
      } else {
        read(store, rank - 1);
      }
    }
  }

  private static void train(TensorStore store) {
    float[] weights = new float[ROWS * COLUMNS];
    for (int version = 1; version <= VERSIONS; version++) {
      for (int i = 0; i < weights.length; i++) {
        weights[i] += i % COLUMNS;
      }
      // With the version in the key, the readers cannot get shards of different ones.
      store.putShards(
          "weights/v" + version,
          Tensor.wrap(MemorySegment.ofArray(weights), DType.FLOAT32, ROWS, COLUMNS),
          READERS,
          1);
      System.out.println("published version " + version);
    }
  }

  private static void read(TensorStore store, int shard) throws InterruptedException {
    try (Arena arena = Arena.ofShared();
        RegisteredBuffer buffer = store.register(arena.allocate(1 << 20, 64))) {
      for (int version = 1; version <= VERSIONS; version++) {
        String key = "weights/v" + version;
        Tensor own = await(() -> store.getShardInto(key, shard, buffer));
        System.out.printf(
            "version %d: shard %d is %s, from %d to %d%n",
            version, shard, own, own.getLong(0), own.getLong(own.count() - 1));
      }
    }
  }

  private static <T> T await(Supplier<Optional<T>> get) throws InterruptedException {
    for (int tries = 0; tries < 3000; tries++) {
      Optional<T> value = get.get();
      if (value.isPresent()) {
        return value.get();
      }
      Thread.sleep(20);
    }
    throw new IllegalStateException(
        "The trainer has published nothing for a minute. Is it running?");
  }
}
