package io.muster.transport.link;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_SHORT;

import java.io.File;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.ByteOrder;
import java.nio.channels.DatagramChannel;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * Linux's segmentation offload for a UDP socket. With it, one send hands the kernel many datagrams
 * of one length, and one receive may bring many. They are separate packets on the wire, but pass
 * the network stack together, as TCP's do.
 *
 * <p>Java has neither the socket options nor the channel's descriptor, so this finds the descriptor
 * by its address.
 */
public final class SegmentationOffload {
  private static final int SOL_SOCKET = 1;
  private static final int SO_PROTOCOL = 38;
  private static final int IPPROTO_UDP = 17;
  private static final int UDP_SEGMENT = 103;
  private static final int UDP_GRO = 104;
  private static final int SOCKADDR_IN_BYTES = 16;
  private static final int SOCKADDR_IN6_BYTES = 28;

  private final DatagramChannel channel;
  private final int descriptor;

  /** The length at which the kernel cuts what is sent, or zero if it does not. */
  private int segmentBytes;

  private SegmentationOffload(DatagramChannel channel, int descriptor) {
    this.channel = channel;
    this.descriptor = descriptor;
  }

  /** Lets a bound channel receive joined datagrams. Returns null if this system cannot. */
  public static @Nullable SegmentationOffload enable(DatagramChannel channel) throws IOException {
    for (String name :
        Objects.requireNonNullElse(new File("/proc/self/fd").list(), new String[0])) {
      int descriptor = Integer.parseInt(name);
      if (Libc.socketOption(descriptor, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_UDP
          && channel.getLocalAddress().equals(addressOf(descriptor))) {
        return Libc.setSocketOption(descriptor, IPPROTO_UDP, UDP_GRO, 1)
            ? new SegmentationOffload(channel, descriptor)
            : null;
      }
    }
    return null;
  }

  private static @Nullable InetSocketAddress addressOf(int descriptor) throws IOException {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment name = Libc.socketName(descriptor, SOCKADDR_IN6_BYTES, arena);
      if (name.byteSize() < SOCKADDR_IN_BYTES) {
        return null;
      }
      MemorySegment ip =
          name.byteSize() == SOCKADDR_IN_BYTES ? name.asSlice(4, 4) : name.asSlice(8, 16);
      int port = Short.toUnsignedInt(name.get(JAVA_SHORT.withOrder(ByteOrder.BIG_ENDIAN), 2));
      return new InetSocketAddress(InetAddress.getByAddress(ip.toArray(JAVA_BYTE)), port);
    }
  }

  /** Has the kernel cut what is sent at this length, or not at all if it is zero. */
  public void cutAt(int bytes) throws IOException {
    if (bytes != segmentBytes) {
      // The descriptor of a closed channel may be another's by now.
      if (!channel.isOpen() || !Libc.setSocketOption(descriptor, IPPROTO_UDP, UDP_SEGMENT, bytes)) {
        throw new IOException("the kernel refuses a segment of " + bytes + " bytes");
      }
      segmentBytes = bytes;
    }
  }
}
