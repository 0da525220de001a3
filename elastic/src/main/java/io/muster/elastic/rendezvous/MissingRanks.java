package io.muster.elastic.rendezvous;

import io.muster.core.internal.Ranks;
import java.util.BitSet;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** What a founder has heard of the others, for the message if it times out. */
final class MissingRanks {
  /** The ranks that have been at the server at any time. */
  private final BitSet everSeen = new BitSet();

  /** The ranks that the server last listed, or null if it has never answered. */
  private @Nullable BitSet lastSeen;

  /** A sentence to append, which starts with a space, or nothing. */
  private String hint = "";

  void onWaiting(BitSet present, String hint) {
    lastSeen = present;
    everSeen.or(present);
    this.hint = hint;
  }

  void setHint(String hint) {
    this.hint = hint;
  }

  boolean isGroupRunning() {
    return hint.endsWith(RegistryMessages.GROUP_RUNNING);
  }

  /** Names the ranks that never came or, if all came, those that have given up since. */
  String describe(int rank, int size, String ifNoServer) {
    BitSet present = lastSeen;
    if (present == null) {
      return ifNoServer + hint;
    }
    if (isGroupRunning()) {
      return hint.strip();
    }
    List<Integer> missing = Ranks.where(size, each -> each != rank && !everSeen.get(each));
    if (missing.isEmpty()) {
      missing = Ranks.where(size, each -> each != rank && !present.get(each));
    }
    return "Missing: %s. Check that every rank was started, or raise MUSTER_TIMEOUT.%s"
        .formatted(Ranks.name(missing), hint);
  }
}
