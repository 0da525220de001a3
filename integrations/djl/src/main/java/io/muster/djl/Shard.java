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
final class Shard {
  /** What a {@link Pass} asks of an {@link ElasticSampler}, which it can reach only through DJL. */
  static final ScopedValue<Shard> WANTED = ScopedValue.newInstance();

  /** What all ranks must agree on. */
  record Deck(long size, int batchSize, boolean dropLast, @Nullable Long seed) {
    long fingerprint() {
      return Arrays.asList(size, batchSize, dropLast, seed).hashCode();
    }
  }

  /** BatchNorm cannot take the variance of fewer. */
  private static final int FEWEST_SAMPLES = 2;

  final long pass;
  private final long start;
  private final int index;
  private final int ranks;
  private @Nullable Deck deck;
  private boolean stopped;

  Shard(long pass, long start, int index, int ranks) {
    this.pass = pass;
    this.start = start;
    this.index = index;
    this.ranks = ranks;
  }

  /** Returns null if the dataset has a sampler of another kind, or none. */
  @Nullable Deck deck() {
    return deck;
  }

  /** Returns this rank's batches, given which sample is at each position. */
  Iterator<List<Long>> deal(Deck dealt, LongUnaryOperator order) {
    deck = dealt;
    return LongStream.iterate(start, position -> !stopped && position < dealt.size, this::after)
        .mapToObj(position -> share(dealt, position).map(order).boxed().toList())
        .takeWhile(batch -> !batch.isEmpty())
        .iterator();
  }

  /** Returns the position after every rank has been dealt a batch. */
  long after(long position) {
    Deck dealt = requireNonNull(deck);
    return Math.min(dealt.size, position + (long) dealt.batchSize * ranks);
  }

  /** The last samples are spread evenly, if need be over only some of the ranks. */
  private LongStream share(Deck dealt, long position) {
    long count = after(position) - position;
    long takers = Math.clamp(count / Math.min(FEWEST_SAMPLES, dealt.batchSize), 1, ranks);
    takers = Math.max(takers, Math.ceilDiv(count, dealt.batchSize));
    if (index >= takers || (dealt.dropLast && count < (long) dealt.batchSize * ranks)) {
      return LongStream.empty();
    }
    return LongStream.range(
        position + count * index / takers, position + count * (index + 1) / takers);
  }

  /** Deals no more, but for what has been fetched ahead. */
  void stop() {
    stopped = true;
  }
}
