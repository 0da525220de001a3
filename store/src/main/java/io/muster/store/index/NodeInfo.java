package io.muster.store.index;

import io.muster.store.net.ConnectionPool;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.net.InetSocketAddress;

/**
 * The index's record of a node, which is a process that contributes memory.
 *
 * @param id random, and drawn again when the node returns after the store has gone on without it
 * @param address its data port
 * @param host equal for processes that can map each other's files
 * @param folder the folder in shared memory that holds its pool, or empty if the pool is private
 * @param capacity the size of its pool in bytes
 * @param leaving whether it is handing its copies over, and so takes no new ones
 */
public record NodeInfo(
    long id, InetSocketAddress address, long host, String folder, long capacity, boolean leaving) {
  private static final int MAX_FOLDER_BYTES = 80;

  NodeInfo asLeaving() {
    return new NodeInfo(id, address, host, folder, capacity, true);
  }

  void encode(Encoder out) {
    out.putLong(id)
        .putSocketAddress(address)
        .putLong(host)
        .putString(folder)
        .putLong(capacity)
        .putBoolean(leaving);
  }

  static NodeInfo decode(Decoder in) {
    return new NodeInfo(
        in.getLong(),
        in.getSocketAddress(),
        in.getLong(),
        in.getString(MAX_FOLDER_BYTES),
        in.getLong(),
        in.getBoolean());
  }

  @Override
  public String toString() {
    return "the node whose data port is " + ConnectionPool.format(address);
  }
}
