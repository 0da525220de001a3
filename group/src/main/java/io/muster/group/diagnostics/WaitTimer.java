package io.muster.group.diagnostics;

import io.muster.elastic.Membership;
import io.muster.elastic.MismatchDetector;
import io.muster.transport.PeerAddress;
import java.util.Arrays;
import java.util.List;

/**
 * Times how long one group's operations wait for each rank. Time in which several wait for the same
 * rank counts once.
 *
 * <p>It costs nothing while a rank only spins: a collective is looked at by the control path, and a
 * send or receive counts from when a thread blocks on it.
 */
public final class WaitTimer {
  public static final int NOBODY = -1;

  private final MismatchDetector mismatches;
  private final WaitHistory history;
  private Membership membership;

  /** By rank, the time waited, and up to when that has been counted. */
  private long[] totalNs = {};

  private long[] countedUntilNs = {};

  /** The rank whose frame the current collective needs, and since when. */
  private int awaited = NOBODY;

  private long awaitedSinceNs;
  private long sequence;

  public WaitTimer(Membership membership, MismatchDetector mismatches, WaitHistory history) {
    this.membership = membership;
    this.mismatches = mismatches;
    this.history = history;
  }

  public void onMembership(Membership next, long nowNs) {
    onAwaited(NOBODY, sequence, nowNs);
    membership = next;
  }

  boolean isTimingCollective() {
    return awaited != NOBODY;
  }

  /** Notes whom the collective with this number is waiting for now. */
  public void onAwaited(int rank, long sequence, long nowNs) {
    if (rank != awaited || sequence != this.sequence) {
      countCollective(nowNs);
      awaited = rank;
      awaitedSinceNs = nowNs;
      this.sequence = sequence;
    }
  }

  /** Counts the current collective's wait so far. */
  public void countCollective(long nowNs) {
    if (awaited == NOBODY) {
      return;
    }
    // Once the ranks that came on time have announced the call, the wait counts for the others,
    // though this rank may be waiting for them only through a neighbour.
    List<Integer> late =
        nowNs - awaitedSinceNs < MismatchDetector.announcedWithinNs(membership)
            ? List.of()
            : mismatches.absent(membership, sequence);
    if (late.isEmpty()) {
      count(awaited, awaitedSinceNs, nowNs);
    } else {
      for (int rank : late) {
        count(rank, awaitedSinceNs, nowNs);
      }
    }
  }

  /** Counts a wait for a rank, as far as it has not been counted. */
  void count(int rank, long sinceNs, long nowNs) {
    if (rank >= totalNs.length) {
      totalNs = Arrays.copyOf(totalNs, Math.max(rank + 1, membership.size()));
      countedUntilNs = Arrays.copyOf(countedUntilNs, totalNs.length);
    }
    long addedNs =
        totalNs[rank] == 0
            ? nowNs - sinceNs
            : Math.min(nowNs - sinceNs, nowNs - countedUntilNs[rank]);
    totalNs[rank] += addedNs;
    countedUntilNs[rank] = nowNs;
    PeerAddress member = membership.members().get(rank);
    if (member != null) {
      history.add(member, addedNs, nowNs - sinceNs, nowNs);
    }
  }

  /** Returns the time waited for each rank. Ranks beyond its end have not been waited for. */
  List<Long> totalsNs() {
    return Arrays.stream(totalNs).boxed().toList();
  }
}
