package io.muster.store.index;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.List;

/**
 * What a node tells the index about its blocks.
 *
 * @param collected the stamps of the {@link Garbage} that it has dealt with since its last report
 * @param reserved its blocks whose fate it does not know yet
 */
public record BlockReport(long node, List<Long> collected, List<Reserved> reserved) {
  /** The stamps of blocks that were reserved under one ticket. */
  public record Reserved(Ticket ticket, List<Long> stamps) {}

  /**
   * The index's answer.
   *
   * @param listed whether the node is in the store. If not, all its copies have left the index
   * @param garbage at most {@link Entry#MAX_BATCH} copies to free
   * @param closed the positions in {@link #reserved} of those whose tickets are closed
   * @param unused the stamps of their blocks that the index does not refer to
   */
  public record Answer(
      boolean listed, List<Garbage> garbage, List<Long> closed, List<Long> unused) {
    Encoder encode() {
      return new Encoder()
          .putBoolean(listed)
          .putList(garbage, Garbage::encode)
          .putLongs(closed)
          .putLongs(unused);
    }

    static Answer decode(Decoder in) {
      return new Answer(
          in.getBoolean(), in.getList(Entry.MAX_BATCH, Garbage::decode), numbers(in), numbers(in));
    }
  }

  /** The most stamps in all of {@link #reserved}. */
  public static final int MAX_STAMPS = 10 * Entry.MAX_BATCH;

  Encoder encode() {
    return new Encoder()
        .putLong(node)
        .putLongs(collected)
        .putList(
            reserved,
            (each, out) -> {
              each.ticket.encode(out);
              out.putLongs(each.stamps);
            });
  }

  static BlockReport decode(Decoder in) {
    return new BlockReport(
        in.getLong(),
        numbers(in),
        in.getList(MAX_STAMPS, _ -> new Reserved(Ticket.decode(in), numbers(in))));
  }

  static List<Long> numbers(Decoder in) {
    return in.getList(MAX_STAMPS, Decoder::getLong);
  }
}
