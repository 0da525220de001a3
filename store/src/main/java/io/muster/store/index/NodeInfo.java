package io.muster.store.index;

import io.muster.transport.link.Sockets;
import io.muster.transport.wire.Decoder;
import java.net.InetSocketAddress;

/**
 * How to reach a process that contributes memory.
 *
 * @param id random for each start, and each return from a split
 * @param host equal for processes that can map each other's files
 * @param folder the one in shared memory that holds its pool, or empty if that is private
 * @param member its name in Hazelcast's cluster, or empty if it is only a client there
 */
public record NodeInfo(
    long id, InetSocketAddress address, long host, String folder, long capacity, String member) {
  private static final int MAX_NAME_BYTES = 80;

  byte[] encode() {
    return Index.newEncoder()
        .putLong(id)
        .putBytes(address.getAddress().getAddress())
        .putInt(address.getPort())
        .putLong(host)
        .putString(folder)
        .putLong(capacity)
        .putString(member)
        .toByteArray();
  }

  static NodeInfo decode(Decoder in) {
    return new NodeInfo(
        in.getLong(),
        new InetSocketAddress(in.getAddress(), in.getInt(1, 65535)),
        in.getLong(),
        in.getString(MAX_NAME_BYTES),
        in.getLong(),
        in.getString(MAX_NAME_BYTES));
  }

  @Override
  public String toString() {
    return "the node whose data port is "
        + Sockets.format(address.getHostString(), address.getPort());
  }
}
