package io.muster.elastic;

import io.muster.transport.Contact;
import io.muster.transport.Post;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;

/**
 * Finds mismatches. Ranks in different calls may pick algorithms in which they never talk, so a
 * rank that has waited a while, or that suspects one, tells all what it is waiting in.
 */
public final class Notices {
  private static final long FIRST_AFTER_NS = TimeUnit.MILLISECONDS.toNanos(100);
  private static final long REPEAT_NS = TimeUnit.SECONDS.toNanos(1);

  /** A revocation frees a sequence number for another call, so that alone does not name one. */
  private record Notice(int generation, long sequence, long fingerprint, boolean unable) {
    boolean isOf(Roster roster, long sequence) {
      return generation == roster.generation() && this.sequence == sequence;
    }
  }

  private final Post post;
  private final Map<Long, Notice> latest = new HashMap<>();
  private long highestSequence = -1;
  private Notice given = new Notice(0, -1, 0, false);
  private long givenNs;

  public Notices(Post post) {
    this.post = post;
  }

  /** Takes a {@link Topic#NOTICE} message from a member. */
  public void onMessage(long peer, Decoder message) {
    Notice notice =
        new Notice(
            message.getInt(0, Integer.MAX_VALUE),
            message.getLong(),
            message.getLong(),
            message.getBoolean());
    latest.put(peer, notice);
    highestSequence = Math.max(highestSequence, notice.sequence);
  }

  /** Forgets those who are no longer members. */
  public void keepOnly(Roster roster) {
    latest.keySet().removeIf(peer -> roster.rankOf(peer) < 0);
  }

  /**
   * Gives notice of the current call if that is due. Returns whether all members have given theirs,
   * and they differ.
   */
  public boolean compare(
      Roster roster,
      long sequence,
      long fingerprint,
      boolean unable,
      boolean suspicious,
      long waitedNs,
      long nowNs) {
    boolean differs = unable || suspicious;
    if (!differs && highestSequence < sequence && waitedNs < FIRST_AFTER_NS) {
      return false;
    }
    int heard = 1;
    for (Notice notice : latest.values()) {
      if (notice.isOf(roster, sequence)) {
        heard++;
        differs |= notice.unable || notice.fingerprint != fingerprint;
      }
    }
    if ((differs || waitedNs >= FIRST_AFTER_NS)
        && (!given.isOf(roster, sequence)
            || nowNs - givenNs >= roster.intervalToAllNs(REPEAT_NS))) {
      given = new Notice(roster.generation(), sequence, fingerprint, unable);
      givenNs = nowNs;
      Encoder notice =
          Encoder.of(Topic.NOTICE)
              .putInt(roster.generation())
              .putLong(sequence)
              .putLong(fingerprint)
              .putBoolean(unable);
      roster.members().values().forEach(member -> post.send(member.incarnation(), notice));
    }
    return differs && heard >= roster.members().size();
  }

  /** Returns the members that have given no notice of a collective, once they would have. */
  public List<Integer> absent(Roster roster, long sequence) {
    List<Integer> absent = new ArrayList<>();
    for (Map.Entry<Integer, Contact> member : roster.members().entrySet()) {
      long peer = member.getValue().incarnation();
      Notice notice = latest.get(peer);
      if (peer != post.self().incarnation()
          && (notice == null
              || notice.generation < roster.generation()
              || notice.sequence < sequence)) {
        absent.add(member.getKey());
      }
    }
    return given.isOf(roster, sequence) ? absent : List.of();
  }
}
