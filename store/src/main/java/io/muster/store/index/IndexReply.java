package io.muster.store.index;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.List;

/**
 * A node's reply to a client.
 *
 * @param store the id of the store whose index the node keeps, or zero if it keeps none
 * @param members the index ports of the members that it knows, the leader first
 * @param body the answer if there is one, and otherwise the reason in UTF-8
 */
@SuppressWarnings("ArrayRecordComponent")
public record IndexReply(Status status, long store, List<InetSocketAddress> members, byte[] body) {
  /** What became of a request. The ordinal is the code on the wire. */
  public enum Status {
    ANSWERED,
    /**
     * It was answered by an index that nobody can change for now. Cancelled tickets were ignored.
     */
    READ_ONLY,
    /** It had no effect. */
    REFUSED,
    /** The leader applied it, but not every member has confirmed that. It may yet take effect. */
    UNCONFIRMED
  }

  public boolean isAnswered() {
    return status == Status.ANSWERED || status == Status.READ_ONLY;
  }

  String reason() {
    return new String(body, StandardCharsets.UTF_8);
  }

  public Encoder encode() {
    return Encoder.of(status)
        .putLong(store)
        .putList(members, (address, out) -> out.putSocketAddress(address))
        .putBytes(body);
  }

  static IndexReply decode(Decoder in) {
    return new IndexReply(
        in.getEnum(Status.class),
        in.getLong(),
        in.getList(Decoder::getSocketAddress),
        in.getBytes(Integer.MAX_VALUE));
  }
}
