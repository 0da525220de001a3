package io.muster.elastic.rendezvous;

import io.muster.core.internal.Ranks;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** What a founder has heard of the others, for the message if it times out. */
final class MissingRanks {
  private final int rank;
  private final int size;
  private final Set<Integer> everSeen = new HashSet<>();
  private @Nullable List<Integer> lastSeen;
  private String hint = "";

  MissingRanks(int rank, int size) {
    this.rank = rank;
    this.size = size;
  }

  void onWaiting(List<Integer> present, String hint) {
    lastSeen = present;
    everSeen.addAll(present);
    this.hint = hint;
  }

  void hint(String hint) {
    this.hint = hint;
  }

  /** Blames the ranks that never came, before those that came and gave up. */
  String describe(String ifNoServer) {
    List<Integer> present = lastSeen;
    if (present == null) {
      return ifNoServer + hint;
    }
    List<Integer> missing = Ranks.where(size, each -> each != rank && !everSeen.contains(each));
    if (missing.isEmpty()) {
      missing = Ranks.where(size, each -> each != rank && !present.contains(each));
    }
    return "Missing: "
        + Ranks.name(missing)
        + ". Check that every rank was started, or raise MUSTER_TIMEOUT."
        + hint;
  }
}
