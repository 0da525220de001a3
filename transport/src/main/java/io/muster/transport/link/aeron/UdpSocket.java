package io.muster.transport.link.aeron;

import io.muster.transport.PortRange;
import io.muster.transport.link.SegmentationOffload;
import io.muster.transport.link.Sockets;
import io.muster.transport.wire.DatagramCipher;
import java.io.IOException;
import java.net.Inet4Address;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.StandardProtocolFamily;
import java.net.StandardSocketOptions;
import java.nio.ByteBuffer;
import java.nio.channels.DatagramChannel;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/**
 * The one socket that carries all of a rank's UDP links, so that a firewall needs one port, and a
 * poll takes one system call.
 *
 * <p>A datagram is the receiver's number for the link, a length, and a datagram of Aeron's that a
 * {@link DatagramCipher} has sealed. The keys come from the connection on which the link was
 * agreed, so Aeron never sees a stranger's bytes, or those of another link. A datagram's source
 * address is ignored.
 *
 * <p>With {@link SegmentationOffload}, a link's datagrams of full length are collected in a
 * <em>batch</em>, which one system call sends. A shorter datagram ends the batch.
 */
final class UdpSocket implements AutoCloseable {
  private static final int HEADER_BYTES = Integer.BYTES + Character.BYTES;
  static final int OVERHEAD_BYTES = HEADER_BYTES + DatagramCipher.OVERHEAD_BYTES;

  private static final int WANTED_BUFFER_BYTES = 4 << 20;
  private static final int MAX_DROPS_PER_POLL = 64;

  // The kernel's limits on one send.
  private static final int MAX_BATCH_BYTES = 65_000;
  private static final int MAX_BATCH_DATAGRAMS = 64;

  /**
   * The far end of a link.
   *
   * @param datagramBytes the length of Aeron's full datagrams on it
   */
  record Peer(
      InetSocketAddress address,
      int number,
      int datagramBytes,
      DatagramCipher out,
      DatagramCipher in) {
    int packetBytes() {
      return datagramBytes + OVERHEAD_BYTES;
    }
  }

  final DatagramChannel channel;
  private final Map<Integer, Peer> peers = new ConcurrentHashMap<>();
  private final @Nullable SegmentationOffload offload;

  /** False once the kernel has refused a batch, as it does for some interfaces. */
  private boolean sendsBatches;

  // The JDK's AES-GCM is fastest on arrays.
  private final ByteBuffer batch = ByteBuffer.allocate(1 << 16);
  private final ByteBuffer received = ByteBuffer.allocate(1 << 16).limit(0);
  private final byte[] plain = new byte[1 << 16];

  /** Whom the batch is for, or null if it is empty. */
  private volatile @Nullable Peer batchPeer;

  /** Whether the batch can take another datagram. */
  private boolean isBatchOpen;

  /** Whether it has taken one since the last {@link #receive}. */
  private boolean isBatchGrowing;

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
      offload = SegmentationOffload.enable(channel);
      sendsBatches = offload != null;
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

  /**
   * Sends a datagram of Aeron's on the link with this end's number, at the latest in the second
   * {@link #receive} from now. Returns its length, or zero if it is to be tried again.
   */
  @SuppressWarnings("ReferenceEquality")
  int send(int number, ByteBuffer datagram) {
    int length = datagram.remaining();
    Peer peer = peers.get(number);
    if (peer == null) {
      return length;
    }
    if ((peer != batchPeer || !isBatchOpen) && !flush()) {
      return 0;
    }
    datagram.get(plain, 0, length);
    batch.putInt(peer.number).putChar((char) (length + DatagramCipher.OVERHEAD_BYTES));
    peer.out.seal(plain, length, batch);
    batchPeer = peer;
    isBatchOpen =
        sendsBatches
            && length == peer.datagramBytes
            && batch.position() + peer.packetBytes()
                <= Math.min(MAX_BATCH_BYTES, MAX_BATCH_DATAGRAMS * peer.packetBytes());
    isBatchGrowing = isBatchOpen;
    if (!isBatchOpen) {
      flush();
    }
    return length;
  }

  /** Returns whether a batch has yet to be sent. Any thread may call it. */
  boolean hasBatch() {
    return batchPeer != null;
  }

  /** Sends the batch, if there is one. Returns false if the socket has no room for it yet. */
  private boolean flush() {
    Peer peer = batchPeer;
    if (peer == null) {
      return true;
    }
    int length = batch.position();
    try {
      if (offload != null) {
        offload.cutAt(sendsBatches ? peer.packetBytes() : 0);
      }
      if (channel.send(batch.flip(), peer.address) == 0) {
        batch.clear().position(length);
        return false;
      }
    } catch (IOException refused) {
      sendSingly(peer, length);
    }
    batch.clear();
    batchPeer = null;
    return true;
  }

  /**
   * If the kernel takes the datagrams of a batch one by one, then it is batches that it refuses.
   */
  private void sendSingly(Peer peer, int length) {
    try {
      if (offload != null && sendsBatches) {
        offload.cutAt(0);
        for (int start = 0; start < length; start += peer.packetBytes()) {
          int bytes = Math.min(peer.packetBytes(), length - start);
          channel.send(ByteBuffer.wrap(batch.array(), start, bytes), peer.address);
        }
        sendsBatches = length <= peer.packetBytes();
      }
    } catch (IOException lost) {
      // The network is down, or a firewall said no. Aeron retransmits.
    }
  }

  /**
   * Reads the next genuine datagram to the start of the buffer, and leaves the position at its end.
   * Returns whom it is from, or null if there is none. While a batch grows, it makes no system
   * call.
   */
  @Nullable Peer receive(ByteBuffer buffer) throws IOException {
    boolean mayCall = !isBatchGrowing;
    isBatchGrowing = false;
    if (mayCall) {
      flush();
    }
    for (int i = 0;
        i < MAX_DROPS_PER_POLL && (received.hasRemaining() || (mayCall && read()));
        i++) {
      Peer peer = openNext(buffer);
      if (peer != null) {
        return peer;
      }
    }
    return null;
  }

  private boolean read() throws IOException {
    try {
      return channel.receive(received.clear()) != null;
    } finally {
      received.flip();
    }
  }

  private @Nullable Peer openNext(ByteBuffer buffer) {
    boolean hasHeader = received.remaining() >= HEADER_BYTES;
    Peer peer = hasHeader ? peers.get(received.getInt()) : null;
    int sealedBytes = hasHeader ? received.getChar() : Integer.MAX_VALUE;
    if (sealedBytes > received.remaining()) {
      received.limit(0);
      return null;
    }
    int start = received.position();
    received.position(start + sealedBytes);
    int length = peer == null ? -1 : peer.in.open(received.array(), start, sealedBytes, plain);
    if (length <= 0) {
      return null;
    }
    buffer.clear().put(plain, 0, length);
    return peer;
  }

  @Override
  public void close() {
    Sockets.close(channel);
  }
}
