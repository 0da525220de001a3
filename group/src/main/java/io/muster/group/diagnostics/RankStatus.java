package io.muster.group.diagnostics;

import io.muster.elastic.Membership;
import io.muster.elastic.MessageType;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.List;

/**
 * What a member says of itself to {@code muster status}.
 *
 * @param membership that of the root group's latest round
 * @param transports those of its open links
 * @param waits its operations that have not ended, the longest wait first
 * @param history its last operations that have ended, the latest last
 * @param events its last protocol events, the latest last
 * @param counters those of the root group
 * @param peerWaits how long it has waited for other members, in all its groups
 */
public record RankStatus(
    int rank,
    Membership membership,
    boolean revoked,
    List<String> transports,
    List<Wait> waits,
    List<String> history,
    List<String> events,
    GroupCounters counters,
    List<PeerWaits> peerWaits) {
  static final int MAX_WAITS = 16;

  /**
   * An operation that has not ended.
   *
   * @param missing the ranks that it waits for, by their numbers in the root group
   */
  public record Wait(String operation, long waitedNs, List<Integer> missing) {
    private void encode(Encoder out) {
      out.putString(operation).putLong(waitedNs).putRanks(missing);
    }

    private static Wait decode(Decoder in) {
      return new Wait(getText(in), in.getLong(), in.getRanks());
    }
  }

  /**
   * The waits for one member.
   *
   * @param recentPercent their share of about the last 20 seconds
   * @param steady whether that share comes from many waits, and not from one long one
   */
  public record PeerWaits(int rank, long totalNs, int recentPercent, boolean steady) {
    private void encode(Encoder out) {
      out.putInt(rank).putLong(totalNs).putInt(recentPercent).putBoolean(steady);
    }

    private static PeerWaits decode(Decoder in) {
      return new PeerWaits(in.getRank(), in.getLong(), in.getInt(0, 100), in.getBoolean());
    }
  }

  /** Writes the status. */
  public Encoder encode(Encoder out) {
    membership.encode(out.putInt(rank));
    out.putBoolean(revoked)
        .putList(transports, RankStatus::putText)
        .putList(waits, Wait::encode)
        .putList(history, RankStatus::putText)
        .putList(events, RankStatus::putText);
    counters.encode(out);
    return out.putList(peerWaits, PeerWaits::encode);
  }

  /** Reads the rest of a {@link MessageType#STATUS_REPLY} message. */
  public static RankStatus decode(Decoder in) {
    return new RankStatus(
        in.getRank(),
        Membership.decode(in),
        in.getBoolean(),
        in.getList(RankStatus::getText),
        in.getList(Wait::decode),
        in.getList(RankStatus::getText),
        in.getList(RankStatus::getText),
        GroupCounters.decode(in),
        in.getList(PeerWaits::decode));
  }

  private static void putText(String text, Encoder out) {
    out.putString(text);
  }

  private static String getText(Decoder in) {
    return in.getString(Decoder.MAX_TEXT_BYTES);
  }
}
