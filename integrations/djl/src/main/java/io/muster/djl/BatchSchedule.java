package io.muster.djl;

import static java.util.Objects.requireNonNull;

import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import java.util.function.LongUnaryOperator;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/**
 * One rank's part of the rest of a pass, for as long as the members stay the same. A
 * <em>position</em> counts the samples that all ranks together have been dealt.
 */
final class BatchSchedule {
  /**
   * What a {@link DatasetPass} asks of an {@link ElasticSampler}, which it can reach only through
   * DJL.
   */
  static final ScopedValue<BatchSchedule> CURRENT = ScopedValue.newInstance();

  /** What all ranks must agree on. */
  record DatasetSpec(long size, int batchSize, boolean dropLast, @Nullable Long seed) {
    long fingerprint() {
      return Arrays.asList(size, batchSize, dropLast, seed).hashCode();
    }
  }

  /** BatchNorm cannot take the variance of fewer. */
  private static final int MIN_SAMPLES_PER_BATCH = 2;

  final long pass;
  private final long start;
  private final int index;
  private final int ranks;
  private @Nullable DatasetSpec spec;
  private boolean stopped;

  BatchSchedule(long pass, long start, int index, int ranks) {
    this.pass = pass;
    this.start = start;
    this.index = index;
    this.ranks = ranks;
  }

  /** Returns null if the dataset has a sampler of another kind, or none. */
  @Nullable DatasetSpec spec() {
    return spec;
  }

  /** Returns this rank's batches, given which sample is at each position. */
  Iterator<List<Long>> batchIndices(DatasetSpec dataset, LongUnaryOperator order) {
    spec = dataset;
    return LongStream.iterate(start, offset -> !stopped && offset < dataset.size, this::after)
        .mapToObj(offset -> batchAt(dataset, offset).map(order).boxed().toList())
        .takeWhile(batch -> !batch.isEmpty())
        .iterator();
  }

  /** Returns the position after every rank has been dealt a batch. */
  long after(long offset) {
    DatasetSpec dataset = requireNonNull(spec);
    return Math.min(dataset.size, offset + (long) dataset.batchSize * ranks);
  }

  /** The last samples are spread evenly, if need be over only some of the ranks. */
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

  /** Deals no more, but for what has been fetched ahead. */
  void stop() {
    stopped = true;
  }
}
