package io.muster.store.index;

import io.muster.transport.link.Sockets;
import io.muster.transport.wire.Decoder;
import java.net.InetSocketAddress;

/**
 * The index's record of a node, which is a process that contributes memory.
 *
 * @param id random, and drawn again when the node returns from a network partition
 * @param address its data port
 * @param host equal for processes that can map each other's files
 * @param folder the folder in shared memory that holds its pool, or empty if the pool is private
 * @param capacity the size of its pool in bytes
 * @param member its name in Hazelcast's cluster, or empty if it is only a client of that cluster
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
