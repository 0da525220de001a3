package io.muster.transport.link;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_SHORT;

import java.io.File;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.nio.ByteOrder;
import java.nio.channels.DatagramChannel;
import java.nio.channels.SocketChannel;
import java.util.Objects;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * What Linux knows of a socket and Java does not show. Java does not give a channel's descriptor
 * either, so this finds it by its address.
 */
public final class NativeSockets {
  static final int IPPROTO_UDP = 17;
  private static final int IPPROTO_TCP = 6;
  private static final int SOL_SOCKET = 1;
  private static final int SO_PROTOCOL = 38;
  private static final int TCP_INFO = 11;

  /** Where {@code tcpi_min_rtt} is among the integers of a {@code tcp_info}. */
  private static final int MIN_RTT_INDEX = 37;

  private static final int SOCKADDR_IN_BYTES = 16;
  private static final int SOCKADDR_IN6_BYTES = 28;

  private NativeSockets() {}

  /**
   * Returns the shortest round trip that the kernel has seen to a connection's other end, or zero
   * if it cannot be asked. Unlike a timed exchange, that does not grow when the processes are busy.
   */
  public static long roundTripNs(SocketChannel channel) throws IOException {
    int socket = find(IPPROTO_TCP, channel.getRemoteAddress());
    int micros = Libc.socketOption(socket, IPPROTO_TCP, TCP_INFO, MIN_RTT_INDEX);
    return TimeUnit.MICROSECONDS.toNanos(Math.max(0, micros));
  }

  /** Returns a bound channel's descriptor, or -1. */
  static int descriptorOf(DatagramChannel channel) throws IOException {
    return find(IPPROTO_UDP, channel.getLocalAddress());
  }

  /** Finds a UDP socket by its own address, or a TCP socket by that of its other end. */
  private static int find(int protocol, SocketAddress address) throws IOException {
    for (String name :
        Objects.requireNonNullElse(new File("/proc/self/fd").list(), new String[0])) {
      int socket = Integer.parseInt(name);
      if (Libc.socketOption(socket, SOL_SOCKET, SO_PROTOCOL, 0) == protocol
          && address.equals(addressOf(socket, protocol == IPPROTO_TCP))) {
        return socket;
      }
    }
    return -1;
  }

  private static @Nullable SocketAddress addressOf(int socket, boolean ofPeer) throws IOException {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment name = Libc.socketName(socket, ofPeer, SOCKADDR_IN6_BYTES, arena);
      if (name.byteSize() < SOCKADDR_IN_BYTES) {
        return null;
      }
      MemorySegment ip =
          name.byteSize() == SOCKADDR_IN_BYTES ? name.asSlice(4, 4) : name.asSlice(8, 16);
      int port = Short.toUnsignedInt(name.get(JAVA_SHORT.withOrder(ByteOrder.BIG_ENDIAN), 2));
      return new InetSocketAddress(InetAddress.getByAddress(ip.toArray(JAVA_BYTE)), port);
    }
  }
}
