package io.muster.group.node;

import io.muster.elastic.Membership;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.List;

/**
 * What a member says of itself to {@code muster status}.
 *
 * @param membership the root group's latest
 * @param transports of its open links
 * @param waits its operations that have not ended, the longest wait first
 * @param history those that have, the latest last
 */
public record RankStatus(
    int rank,
    Membership membership,
    boolean revoked,
    List<String> transports,
    List<Wait> waits,
    List<String> history) {
  static final int MAX_WAITS = 16;

  /**
   * An operation that has not ended.
   *
   * @param missing numbered as in the root group
   */
  public record Wait(String operation, long waitedNs, List<Integer> missing) {
    private void encode(Encoder out) {
      out.putString(operation).putLong(waitedNs).putRanks(missing);
    }

    private static Wait decode(Decoder in) {
      return new Wait(text(in), in.getLong(), in.getRanks());
    }
  }

  Encoder encode(Encoder out) {
    membership.encode(out.putInt(rank));
    return out.putBoolean(revoked)
        .putList(transports, (text, to) -> to.putString(text))
        .putList(waits, Wait::encode)
        .putList(history, (text, to) -> to.putString(text));
  }

  /** Reads the rest of a {@link MessageType#STATUS_REPLY} message. */
  public static RankStatus decode(Decoder in) {
    return new RankStatus(
        in.getRank(),
        Membership.decode(in),
        in.getBoolean(),
        in.getList(RankStatus::text),
        in.getList(Wait::decode),
        in.getList(RankStatus::text));
  }

  private static String text(Decoder in) {
    return in.getString(Decoder.MAX_TEXT_BYTES);
  }
}
