package io.muster.store.cluster;

import io.muster.store.net.ConnectionPool;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.net.InetSocketAddress;

/**
 * One incarnation of a node that keeps the index, or would like to.
 *
 * @param id random, and drawn again whenever the node discards its index
 * @param address its index port
 * @param host equal for the processes of one host
 */
record IndexMember(long id, InetSocketAddress address, long host) {
  void encode(Encoder out) {
    out.putLong(id).putSocketAddress(address).putLong(host);
  }

  static IndexMember decode(Decoder in) {
    return new IndexMember(in.getLong(), in.getSocketAddress(), in.getLong());
  }

  @Override
  public String toString() {
    return ConnectionPool.format(address);
  }
}
