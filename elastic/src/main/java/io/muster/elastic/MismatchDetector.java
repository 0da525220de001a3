package io.muster.elastic;

import io.muster.transport.ControlSender;
import io.muster.transport.PeerAddress;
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
public final class MismatchDetector {
  private static final long FIRST_AFTER_NS = TimeUnit.MILLISECONDS.toNanos(100);
  private static final long REPEAT_NS = TimeUnit.SECONDS.toNanos(1);

  /** A revocation frees a sequence number for another call, so that alone does not name one. */
  private record CurrentCall(int generation, long sequence, long fingerprint, boolean unable) {
    boolean isOf(Membership membership, long sequence) {
      return generation == membership.generation() && this.sequence == sequence;
    }
  }

  private final ControlSender sender;
  private final Map<Long, CurrentCall> latest = new HashMap<>();
  private long highestSequence = -1;
  private CurrentCall announced = new CurrentCall(0, -1, 0, false);
  private long announcedNs;

  public MismatchDetector(ControlSender sender) {
    this.sender = sender;
  }

  /** Takes a {@link MessageType#CURRENT_CALL} message from a member. */
  public void onMessage(long peer, Decoder message) {
    CurrentCall call =
        new CurrentCall(
            message.getInt(0, Integer.MAX_VALUE),
            message.getLong(),
            message.getLong(),
            message.getBoolean());
    latest.put(peer, call);
    highestSequence = Math.max(highestSequence, call.sequence);
  }

  /** Forgets those who are no longer members. */
  public void keepOnly(Membership membership) {
    latest.keySet().removeIf(peer -> membership.rankOf(peer) < 0);
  }

  /**
   * Gives notice of the current call if that is due. Returns whether all members have given theirs,
   * and they differ.
   */
  public boolean compare(
      Membership membership,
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
    for (CurrentCall call : latest.values()) {
      if (call.isOf(membership, sequence)) {
        heard++;
        differs |= call.unable || call.fingerprint != fingerprint;
      }
    }
    if ((differs || waitedNs >= FIRST_AFTER_NS)
        && (!announced.isOf(membership, sequence)
            || nowNs - announcedNs >= membership.intervalToAllNs(REPEAT_NS))) {
      announced = new CurrentCall(membership.generation(), sequence, fingerprint, unable);
      announcedNs = nowNs;
      Encoder call =
          Encoder.of(MessageType.CURRENT_CALL)
              .putInt(membership.generation())
              .putLong(sequence)
              .putLong(fingerprint)
              .putBoolean(unable);
      membership.members().values().forEach(member -> sender.send(member.incarnation(), call));
    }
    return differs && heard >= membership.members().size();
  }

  /** Returns the members that have given no notice of a collective, once they would have. */
  public List<Integer> absent(Membership membership, long sequence) {
    List<Integer> absent = new ArrayList<>();
    for (Map.Entry<Integer, PeerAddress> member : membership.members().entrySet()) {
      long peer = member.getValue().incarnation();
      CurrentCall call = latest.get(peer);
      if (peer != sender.self().incarnation()
          && (call == null
              || call.generation < membership.generation()
              || call.sequence < sequence)) {
        absent.add(member.getKey());
      }
    }
    return announced.isOf(membership, sequence) ? absent : List.of();
  }
}
