package io.muster.djl;

import ai.djl.training.dataset.RandomAccessDataset;
import ai.djl.training.dataset.Sampler;
import io.muster.core.internal.Fingerprints;
import io.muster.djl.BatchSchedule.DatasetSpec;
import java.util.Iterator;
import java.util.List;
import java.util.SplittableRandom;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.LongUnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * Divides a dataset among the ranks of an {@link ElasticTrainer}: each batch takes the next {@code
 * batchSize} samples for every rank that is a member at that moment. So a pass covers each sample
 * once, however ranks come and go, but for those that a rank held when it failed.
 *
 * <p>A dataset that is not read through {@link ElasticTrainer#iterateDataset} is not divided.
 */
public final class ElasticSampler implements Sampler {
  private final int batchSize;
  private final @Nullable Long seed;
  private final boolean dropLast;
  private final AtomicLong undividedPasses = new AtomicLong();

  private ElasticSampler(int batchSize, @Nullable Long seed, boolean dropLast) {
    if (batchSize < 1) {
      throw new IllegalArgumentException(
          "The batch size is " + batchSize + ". Give each rank at least 1 sample.");
    }
    this.batchSize = batchSize;
    this.seed = seed;
    this.dropLast = dropLast;
  }

  /** Returns a sampler that gives each rank batches of this size, in the dataset's order. */
  public static ElasticSampler inOrder(int batchSize) {
    return new ElasticSampler(batchSize, null, false);
  }

  /** Returns one that shuffles anew for each pass. Every rank must give the same seed. */
  public static ElasticSampler shuffled(int batchSize, long seed) {
    return new ElasticSampler(batchSize, seed, false);
  }

  /** Returns this sampler, but ending a pass when there is not a whole batch for every rank. */
  public ElasticSampler droppingLast() {
    return new ElasticSampler(batchSize, seed, true);
  }

  @Override
  public int getBatchSize() {
    return batchSize;
  }

  @Override
  public Iterator<List<Long>> sample(RandomAccessDataset dataset) {
    BatchSchedule schedule =
        BatchSchedule.CURRENT.isBound()
            ? BatchSchedule.CURRENT.get()
            : new BatchSchedule(undividedPasses.getAndIncrement(), 0, 0, 1);
    long size = dataset.size();
    LongUnaryOperator order = LongUnaryOperator.identity();
    if (seed != null) {
      int[] shuffled = shuffle(Math.toIntExact(size), Fingerprints.mix(seed, schedule.order));
      order = position -> shuffled[(int) position];
    }
    return schedule.batchIndices(new DatasetSpec(size, batchSize, dropLast, seed), order);
  }

  private static int[] shuffle(int size, long seed) {
    SplittableRandom random = new SplittableRandom(seed);
    int[] order = new int[size];
    for (int i = 0; i < size; i++) {
      int other = random.nextInt(i + 1);
      order[i] = order[other];
      order[other] = i;
    }
    return order;
  }
}
