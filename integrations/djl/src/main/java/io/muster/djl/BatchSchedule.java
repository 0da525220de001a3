package io.muster.djl;

import static java.util.Objects.requireNonNull;

import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import java.util.function.LongUnaryOperator;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/**
 * Assigns one rank its samples for the rest of a pass, for as long as the membership stays the
 * same. An <em>offset</em> counts the samples that all ranks together have been given.
 */
final class BatchSchedule {
  /**
   * Carries the schedule from a {@link DatasetPass} to an {@link ElasticSampler}. DJL's code lies
   * between them, and passes on no argument.
   */
  static final ScopedValue<BatchSchedule> CURRENT = ScopedValue.newInstance();

  /** The dataset's size and the sampler's settings, which must be the same on all ranks. */
  record DatasetSpec(long size, int batchSize, boolean dropLast, @Nullable Long seed) {
    long fingerprint() {
      return Arrays.asList(size, batchSize, dropLast, seed).hashCode();
    }

    /**
     * Returns a fingerprint, never zero, of what the order of the samples depends on. Checkpoints
     * store it.
     */
    long samples() {
      return 1
          + 2 * (seed == null ? size : ~size + (seed << Integer.SIZE) + (seed >>> Integer.SIZE));
    }
  }

  /**
   * The smallest batch to make where there is a choice. BatchNorm cannot take the variance of one
   * sample.
   */
  private static final int MIN_SAMPLES_PER_BATCH = 2;

  /** Which of a sampler's shuffles to use. */
  final long order;

  /** The offset at which this schedule begins. */
  private final long start;

  /** This rank's position among the members. */
  private final int index;

  private final int ranks;

  /**
   * Returns what the {@link ElasticSampler} reported, or null if the dataset has another sampler or
   * none.
   */
  private @Nullable DatasetSpec spec;

  private boolean stopped;

  BatchSchedule(long order, long start, int index, int ranks) {
    this.order = order;
    this.start = start;
    this.index = index;
    this.ranks = ranks;
  }

  /** Returns null if the dataset has a sampler of another kind, or none. */
  @Nullable DatasetSpec spec() {
    return spec;
  }

  /**
   * Returns the indices of the samples in each of this rank's batches, given which sample is at
   * each offset.
   */
  Iterator<List<Long>> batchIndices(DatasetSpec dataset, LongUnaryOperator sampleAt) {
    spec = dataset;
    return LongStream.iterate(start, offset -> !stopped && offset < dataset.size, this::after)
        .mapToObj(offset -> batchAt(dataset, offset).map(sampleAt).boxed().toList())
        .takeWhile(batch -> !batch.isEmpty())
        .iterator();
  }

  /** Returns the offset after every rank has been given one more batch. */
  long after(long offset) {
    DatasetSpec dataset = requireNonNull(spec);
    return Math.min(dataset.size, offset + (long) dataset.batchSize * ranks);
  }

  /** Returns whether any rank has a batch. */
  boolean hasSamples() {
    DatasetSpec dataset = requireNonNull(spec);
    return dataset.size - start >= (dataset.dropLast ? (long) dataset.batchSize * ranks : 1);
  }

  /**
   * Returns the offsets in this rank's batch. The last samples of a pass are spread evenly, if need
   * be over only some of the ranks.
   */
  private LongStream batchAt(DatasetSpec dataset, long offset) {
    long count = after(offset) - offset;
    long receivers =
        Math.clamp(count / Math.min(MIN_SAMPLES_PER_BATCH, dataset.batchSize), 1, ranks);
    receivers = Math.max(receivers, Math.ceilDiv(count, dataset.batchSize));
    if (index >= receivers || (dataset.dropLast && count < (long) dataset.batchSize * ranks)) {
      return LongStream.empty();
    }
    return LongStream.range(
        offset + count * index / receivers, offset + count * (index + 1) / receivers);
  }

  /** Ends the schedule. Batches that DJL has prefetched still arrive. */
  void stop() {
    stopped = true;
  }
}
