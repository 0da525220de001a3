package io.muster.djl;

import static java.util.Objects.requireNonNull;

import ai.djl.Device;
import ai.djl.training.dataset.Batch;
import ai.djl.training.dataset.Dataset;
import ai.djl.translate.TranslateException;
import io.muster.core.internal.Fingerprints;
import io.muster.djl.BatchSchedule.DatasetSpec;
import java.io.IOException;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import java.util.NoSuchElementException;
import org.jspecify.annotations.Nullable;

/**
 * One rank's batches in one pass over a dataset. The remaining samples are divided again whenever
 * the membership changes.
 *
 * <p>A pass in the middle of another, such as a validation every hundred steps, is <em>nested</em>.
 * Not every rank need reach it: one may have just joined, or have run out of batches. So a nested
 * pass is not divided and waits for no other rank, unless the program trains on it.
 */
final class DatasetPass implements Iterator<Batch> {
  /** Starts DJL's own iteration over the dataset. */
  interface Source {
    Iterable<Batch> open() throws IOException, TranslateException;
  }

  private final Replica replica;
  private final Source source;

  /** The number of this pass, which is the same on all ranks. */
  private final long number;

  private final Dataset data;
  private boolean nested;

  /** A fingerprint of the dataset and its sampler. */
  private long dataset;

  /** How many samples all ranks together have been given. */
  private long offset;

  /** Which of the sampler's shuffles this pass has. */
  private long order;

  private boolean countsAsEpoch;

  /** The ranks among which {@link #schedule} divides the samples. */
  private List<Integer> members = List.of();

  private @Nullable BatchSchedule schedule;
  private Iterator<Batch> batches = Collections.emptyIterator();
  private boolean ended;

  DatasetPass(Replica replica, Dataset data, Source source, @Nullable DatasetPass outer)
      throws IOException, TranslateException {
    this.replica = replica;
    this.source = source;
    this.data = data;
    nested = outer != null && !outer.ended && outer.data != data;
    number = replica.progress.openPass();
    order = replica.epochs.orderOf(number, data, nested);
    dataset = data.getClass().getName().hashCode();
    if (!isSkipped()) {
      refreshSchedule();
    }
  }

  private boolean isSkipped() {
    return nested ? replica.progress.isCatchingUp() : replica.progress.skips(number);
  }

  boolean isNested() {
    return nested;
  }

  /**
   * Notes that the program trains on this pass. Any outer pass has then been left for good, so the
   * rest of this one is divided.
   */
  void onTrained() {
    nested = false;
  }

  void onBackward() {
    countsAsEpoch = true;
  }

  boolean countsAsEpoch() {
    return countsAsEpoch;
  }

  /** Returns the position for a checkpoint. */
  EpochPosition place() {
    DatasetSpec spec = spec();
    return new EpochPosition(
        replica.epochs.of(number), offset, order, spec == null ? 0 : spec.samples());
  }

  /** Returns the current position, or null once the pass has ended. */
  @Nullable DataPosition position() {
    return ended ? null : new DataPosition(number, offset, dataset);
  }

  @Override
  public boolean hasNext() {
    if (ended) {
      return false;
    }
    replica.progress.resume(number);
    if (!nested) {
      replica.onLoopTop();
    }
    while (!isSkipped()) {
      try {
        refreshSchedule();
      } catch (IOException | TranslateException e) {
        throw new IllegalStateException("Cannot read the dataset again for other members: " + e, e);
      }
      if (batches.hasNext()) {
        return true;
      }
      batches = Collections.emptyIterator();
      offset = spec() != null ? spec().size() : offset;
      if (!nested) {
        replica.awaitEndOf(this);
      }
      if (!replica.progress.isCatchingUp()) {
        // A rank that is catching up again was evicted as it waited. It stays in the loop, because
        // the others may still be in this pass.
        break;
      }
    }
    discard();
    ended = true;
    return false;
  }

  private @Nullable DatasetSpec spec() {
    return schedule == null ? null : schedule.spec();
  }

  /**
   * Divides the remaining samples again if the members have changed, or this rank has just caught
   * up.
   */
  private void refreshSchedule() throws IOException, TranslateException {
    DataPosition others = replica.progress.finishCatchingUp();
    List<Integer> active = nested ? List.of(replica.group.rank()) : replica.group.view().active();
    if (schedule != null && others == null && (active.equals(members) || spec() == null)) {
      return;
    }
    boolean isFirst = schedule == null;
    offset = others == null ? offset : others.offset();
    members = active;
    DatasetSpec spec = divide();
    EpochPosition last = replica.state().position;
    if (isFirst
        && !nested
        && spec != null
        && last.epoch() == replica.epochs.of(number)
        && last.samples() == spec.samples()) {
      resumeAt(last, others == null);
    }
    if (spec != null) {
      dataset = Fingerprints.mix(spec.fingerprint(), order);
    } else if (offset > 0) {
      // A dataset that the program has divided itself cannot be taken up in the middle.
      batches = Collections.emptyIterator();
    }
    if (others != null && others.dataset() != dataset) {
      // Leave the group, so that the others go on without this rank.
      replica.group.close();
      throw new IllegalStateException(
          "This rank has caught up with the others, but is reading another dataset. Give it the"
              + " same samples, batch size and seed, and have it call iterateDataset as they do.");
    }
  }

  /**
   * Continues the epoch in which the job took its last step, in this run or before its checkpoint.
   */
  private void resumeAt(EpochPosition last, boolean takesOffset)
      throws IOException, TranslateException {
    if (takesOffset || order != last.order()) {
      offset = takesOffset ? last.offset() : offset;
      order = last.order();
      var _ = divide();
      countsAsEpoch = !requireNonNull(schedule).hasSamples();
    }
  }

  private @Nullable DatasetSpec divide() throws IOException, TranslateException {
    discard();
    BatchSchedule fresh =
        new BatchSchedule(order, offset, members.indexOf(replica.group.rank()), members.size());
    schedule = fresh;
    batches = open(fresh);
    return fresh.spec();
  }

  private Iterator<Batch> open(BatchSchedule fresh) throws IOException, TranslateException {
    try {
      return ScopedValue.where(BatchSchedule.CURRENT, fresh).call(() -> source.open().iterator());
    } catch (IOException | TranslateException | RuntimeException e) {
      throw e;
    } catch (Exception e) {
      throw new AssertionError(e);
    }
  }

  /**
   * Drops the remaining batches. It waits for those that DJL is prefetching, because freeing their
   * memory meanwhile would crash the engine.
   */
  private void discard() {
    if (schedule != null && schedule.spec() != null) {
      schedule.stop();
      batches.forEachRemaining(Batch::close);
    }
    batches = Collections.emptyIterator();
  }

  @Override
  public Batch next() {
    if (!hasNext()) {
      throw new NoSuchElementException();
    }
    Batch batch = batches.next();
    long before = offset;
    DatasetSpec spec = spec();
    offset = spec == null ? offset + batch.getSize() : requireNonNull(schedule).after(offset);
    replica.onBatch(this, batch.getSize(), spec == null ? 0 : offset - before);
    return spec == null ? batch : withProgress(batch, offset, spec.size());
  }

  /** Returns the same batch, with the progress of all ranks together. */
  private static Batch withProgress(Batch own, long progress, long total) {
    return new Batch(
        own.getManager(),
        own.getData(),
        own.getLabels(),
        own.getSize(),
        null,
        null,
        progress,
        total,
        own.getIndices()) {
      @Override
      public Batch[] split(Device[] devices, boolean evenSplit) {
        return own.split(devices, evenSplit);
      }
    };
  }
}
