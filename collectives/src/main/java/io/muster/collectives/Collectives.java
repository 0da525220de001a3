package io.muster.collectives;

import io.muster.core.memory.Workspace;
import org.jspecify.annotations.Nullable;

/**
 * Picks an algorithm for each collective and runs it, followed by the {@link HoldRound}. When a
 * rank is done, therefore, every rank holds its result.
 *
 * <p>The one exception is a <em>one-round</em> all-reduce, which is too small to be worth a second
 * round. A rank that is done then knows only that all made the same call, and keeps its result for
 * any that lack it.
 */
public final class Collectives {
  /** The largest tensor that takes one round. */
  public static final int MAX_ONE_ROUND_BYTES = 8 * 1024;

  /** Up to this much sent per rank, one hop beats moving the least data. */
  private static final long MAX_EXCHANGED_BYTES = 64 * 1024;

  private final Peers peers;
  private final Algorithm exchange;
  private final Algorithm scatter;
  private final Algorithm broadcast;
  private final HoldRound hold;

  /** Null once this rank holds its result. */
  private @Nullable Algorithm running;

  private boolean oneRound;

  /** Creates the algorithms for one list of peers. */
  public Collectives(Peers peers) {
    this.peers = peers;
    exchange = new ExchangeAllReduce(peers);
    scatter = new ScatterAllReduce(peers);
    broadcast = new TreeBroadcast(peers);
    hold = new HoldRound(peers);
  }

  /**
   * Starts a collective, and abandons the last one if that is unfinished.
   *
   * @param root the place among the peers of the signature's root, if it has one
   */
  public void begin(Signature signature, int root) {
    Algorithm chosen =
        switch (signature.kind()) {
          case BARRIER -> null;
          case BROADCAST -> broadcast;
          case ALL_REDUCE -> suitsExchange(signature.byteSize()) ? exchange : scatter;
        };
    if (chosen != null) {
      chosen.begin(signature, root);
    }
    running = chosen;
    oneRound = chosen == exchange && signature.byteSize() <= MAX_ONE_ROUND_BYTES;
    hold.begin();
  }

  private boolean suitsExchange(long bytes) {
    return peers.size() <= HoldRound.RADIX && bytes * (peers.size() - 1) <= MAX_EXCHANGED_BYTES;
  }

  /** Moves a few frames, and returns how many. */
  public int doWork(Workspace workspace) {
    int work = 0;
    if (running != null) {
      work = running.doWork(workspace);
      if (!running.isDone()) {
        return work;
      }
      running = null;
    }
    return isDone() ? work : work + hold.doWork();
  }

  /** Returns whether the collective skips the hold round. */
  public boolean isOneRound() {
    return oneRound;
  }

  /** Returns whether the output is complete. */
  public boolean holdsResult() {
    return running == null;
  }

  /** Returns whether the collective may return. */
  public boolean isDone() {
    return holdsResult() && (oneRound || hold.isDone());
  }
}
