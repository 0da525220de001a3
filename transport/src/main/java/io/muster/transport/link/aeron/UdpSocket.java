package io.muster.transport.link.aeron;

import io.muster.transport.PortRange;
import io.muster.transport.link.Sockets;
import io.muster.transport.wire.DatagramCipher;
import java.io.IOException;
import java.net.Inet4Address;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.StandardProtocolFamily;
import java.net.StandardSocketOptions;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.DatagramChannel;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/**
 * The one socket that carries all of a rank's UDP links, so that a firewall needs one port, and a
 * poll takes one system call.
 *
 * <p>A datagram is Aeron's, sealed by a {@link DatagramCipher}, and followed by the receiver's
 * number for the link. The keys come from the connection on which the link was agreed, so Aeron
 * never sees a stranger's bytes, or those of another link. A datagram's source address is ignored.
 */
final class UdpSocket implements AutoCloseable {
  static final int TRAILER_BYTES = DatagramCipher.OVERHEAD_BYTES + Integer.BYTES;

  /** Where Aeron's frames, of either direction, have the number that their sender gave the link. */
  private static final int OWN_NUMBER_OFFSET = 12;

  private static final int WANTED_BUFFER_BYTES = 4 << 20;
  private static final int MAX_DROPS_PER_POLL = 64;

  /** The far end of a link. */
  record Peer(InetSocketAddress address, int number, DatagramCipher out, DatagramCipher in) {}

  final DatagramChannel channel;

  private final Map<Integer, Peer> peers = new ConcurrentHashMap<>();

  // The JDK's AES-GCM is fastest on arrays.
  private final ByteBuffer sealed = ByteBuffer.allocate(1 << 16);
  private final byte[] plain = new byte[1 << 16];

  UdpSocket(InetAddress address, PortRange ports) throws IOException {
    channel =
        address instanceof Inet4Address && !address.isAnyLocalAddress()
            ? DatagramChannel.open(StandardProtocolFamily.INET)
            : DatagramChannel.open();
    try {
      ports.bind(port -> channel.bind(new InetSocketAddress(address, port)));
      channel.setOption(StandardSocketOptions.SO_RCVBUF, WANTED_BUFFER_BYTES);
      channel.setOption(StandardSocketOptions.SO_SNDBUF, WANTED_BUFFER_BYTES);
      channel.configureBlocking(false);
    } catch (IOException e) {
      close();
      throw e;
    }
  }

  int port() {
    return channel.socket().getLocalPort();
  }

  /** Lets a link's datagrams pass. */
  void admit(int number, Peer peer) {
    peers.put(number, peer);
  }

  /** Drops a link's datagrams from now on, in both directions. */
  void forget(int number) {
    peers.remove(number);
  }

  /** Sends a datagram of Aeron's. Returns its length, or zero if it is to be tried again. */
  int send(ByteBuffer datagram) {
    int length = datagram.remaining();
    int number = datagram.getInt(datagram.position() + OWN_NUMBER_OFFSET);
    Peer peer =
        peers.get(
            datagram.order() == ByteOrder.LITTLE_ENDIAN ? number : Integer.reverseBytes(number));
    if (peer == null) {
      return length;
    }
    datagram.get(plain, 0, length);
    sealed
        .clear()
        .position(peer.out.seal(plain, length, sealed.array()))
        .putInt(peer.number)
        .flip();
    try {
      return channel.send(sealed, peer.address) == 0 ? 0 : length;
    } catch (IOException lost) {
      return length; // The network is down, or a firewall said no. Aeron retransmits.
    }
  }

  /**
   * Reads the next genuine datagram to the start of the buffer, and leaves the position at its end.
   * Returns whom it is from, or null if there is none.
   */
  @Nullable Peer receive(ByteBuffer buffer) throws IOException {
    for (int i = 0; i < MAX_DROPS_PER_POLL && channel.receive(sealed.clear()) != null; i++) {
      int end = sealed.position() - Integer.BYTES;
      Peer peer = end < 0 ? null : peers.get(sealed.getInt(end));
      int length = peer == null ? -1 : peer.in.open(sealed.array(), end, plain);
      if (length > 0) {
        buffer.clear().put(plain, 0, length);
        return peer;
      }
    }
    return null;
  }

  @Override
  public void close() {
    Sockets.close(channel);
  }
}
