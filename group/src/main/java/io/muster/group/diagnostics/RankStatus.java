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
 */
public record RankStatus(
    int rank,
    Membership membership,
    boolean revoked,
    List<String> transports,
    List<Wait> waits,
    List<String> history,
    List<String> events) {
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

  /** Writes the status. */
  public Encoder encode(Encoder out) {
    membership.encode(out.putInt(rank));
    return out.putBoolean(revoked)
        .putList(transports, RankStatus::putText)
        .putList(waits, Wait::encode)
        .putList(history, RankStatus::putText)
        .putList(events, RankStatus::putText);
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
        in.getList(RankStatus::getText));
  }

  private static void putText(String text, Encoder out) {
    out.putString(text);
  }

  private static String getText(Decoder in) {
    return in.getString(Decoder.MAX_TEXT_BYTES);
  }
}
