package io.muster.djl;

import static java.util.Objects.requireNonNull;

import ai.djl.Device;
import ai.djl.training.dataset.Batch;
import ai.djl.training.dataset.Dataset;
import ai.djl.translate.TranslateException;
import java.io.IOException;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import java.util.NoSuchElementException;
import org.jspecify.annotations.Nullable;

/**
 * One rank's batches of one pass over a dataset. They are dealt anew whenever the members change.
 *
 * <p>A pass in the middle of another, as for validation every so many steps, is an <em>aside</em>.
 * Not every rank need get there: one may have just joined, or have run out of batches. So an aside
 * is not divided, and waits for nobody, unless it turns out to be trained on.
 */
final class Pass implements Iterator<Batch> {
  /** Has DJL start on the dataset. */
  interface Source {
    Iterable<Batch> open() throws IOException, TranslateException;
  }

  private final Replica replica;
  private final Source source;
  private final long number;
  private final Dataset data;
  private boolean aside;
  private long dataset;
  private long position;
  private List<Integer> members = List.of();
  private @Nullable Shard shard;
  private Iterator<Batch> batches = Collections.emptyIterator();
  private boolean over;

  Pass(Replica replica, Dataset data, Source source, @Nullable Pass outer)
      throws IOException, TranslateException {
    this.replica = replica;
    this.source = source;
    this.data = data;
    aside = outer != null && !outer.over && outer.data != data;
    number = replica.itinerary.openPass();
    dataset = data.getClass().getName().hashCode();
    if (!isSkipped()) {
      keepUp();
    }
  }

  private boolean isSkipped() {
    return aside ? replica.itinerary.isCatchingUp() : replica.itinerary.skips(number);
  }

  boolean isAside() {
    return aside;
  }

  /** Divides the rest, because the outer pass was evidently left for good. */
  void onTrained() {
    aside = false;
  }

  /** Returns null once the pass is over. */
  @Nullable DataPosition place() {
    return over ? null : new DataPosition(number, position, dataset);
  }

  @Override
  public boolean hasNext() {
    if (over) {
      return false;
    }
    replica.itinerary.resume(number);
    while (!isSkipped()) {
      try {
        keepUp();
      } catch (IOException | TranslateException e) {
        throw new IllegalStateException("Cannot read the dataset again for other members: " + e, e);
      }
      if (batches.hasNext()) {
        return true;
      }
      batches = Collections.emptyIterator();
      position = deck() != null ? deck().size() : position;
      if (!aside) {
        replica.awaitEndOfPass(requireNonNull(place()));
      }
      if (!replica.itinerary.isCatchingUp()) {
        break; // Else it was dropped as it waited, and the others may still be in this pass.
      }
    }
    discard();
    over = true;
    return false;
  }

  private Shard.@Nullable Deck deck() {
    return shard == null ? null : shard.deck();
  }

  /** Suits the batches to the members, and to where they are. */
  private void keepUp() throws IOException, TranslateException {
    DataPosition others = replica.itinerary.arrive();
    List<Integer> active = aside ? List.of(replica.group.rank()) : replica.group.view().active();
    if (shard != null && others == null && (active.equals(members) || deck() == null)) {
      return;
    }
    discard();
    position = others == null ? position : others.position();
    members = active;
    Shard wanted = new Shard(number, position, active.indexOf(replica.group.rank()), active.size());
    shard = wanted;
    batches = open(wanted);
    Shard.Deck deck = wanted.deck();
    if (deck != null) {
      dataset = deck.fingerprint();
    } else if (position > 0) {
      // A dataset that the program has divided itself cannot be taken up in the middle.
      batches = Collections.emptyIterator();
    }
    if (others != null && others.dataset() != dataset) {
      replica.group.close(); // So that the others go on.
      throw new IllegalStateException(
          "This rank has caught up with the others, but is reading another dataset. Give it the same samples, batch size and seed, and have it call iterateDataset as they do.");
    }
  }

  private Iterator<Batch> open(Shard wanted) throws IOException, TranslateException {
    try {
      return ScopedValue.where(Shard.WANTED, wanted).call(() -> source.open().iterator());
    } catch (IOException | TranslateException | RuntimeException e) {
      throw e;
    } catch (Exception e) {
      throw new AssertionError(e);
    }
  }

  /** Waits for the batches that DJL is fetching ahead, since they cannot be freed under it. */
  private void discard() {
    if (shard != null && shard.deck() != null) {
      shard.stop();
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
    replica.onBatch(this, batch.getSize());
    Shard.Deck deck = deck();
    position = deck == null ? position + batch.getSize() : requireNonNull(shard).after(position);
    return deck == null ? batch : withProgress(batch, position, deck.size());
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
