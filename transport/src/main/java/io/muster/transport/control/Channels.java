package io.muster.transport.control;

import io.netty.buffer.ByteBuf;
import io.netty.channel.Channel;
import io.netty.channel.socket.SocketProtocolFamily;
import io.netty.channel.socket.nio.NioServerSocketChannel;
import io.netty.channel.socket.nio.NioSocketChannel;
import java.io.IOException;
import java.net.Inet4Address;
import java.net.InetAddress;
import java.nio.channels.SocketChannel;
import java.nio.channels.spi.SelectorProvider;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Netty's channels, opened up so that a connection's socket can become a data link. */
final class Channels {
  private Channels() {}

  /** A connection whose socket can be taken out of Netty. */
  static final class Detachable extends NioSocketChannel {
    private boolean detached;

    Detachable() {}

    Detachable(Channel parent, SocketChannel socket) {
      super(parent, socket);
    }

    /** Returns the socket, from which Netty will read no more. Call it on the event loop. */
    SocketChannel detachSocket() {
      detached = true;
      return javaChannel();
    }

    /**
     * Turning auto-read off is not enough: a decoder asks for more, and deregistering is queued.
     */
    @Override
    protected int doReadBytes(ByteBuf target) throws Exception {
      return detached ? 0 : super.doReadBytes(target);
    }
  }

  /** A listening port whose connections are {@link Detachable}. */
  static final class Listening extends NioServerSocketChannel {
    Listening(InetAddress address) {
      super(SelectorProvider.provider(), familyOf(address));
    }

    /** The wildcard address stands for both families. */
    private static @Nullable SocketProtocolFamily familyOf(InetAddress address) {
      return address instanceof Inet4Address && !address.isAnyLocalAddress()
          ? SocketProtocolFamily.INET
          : null;
    }

    @Override
    protected int doReadMessages(List<Object> accepted) throws IOException {
      SocketChannel socket = javaChannel().accept();
      if (socket == null) {
        return 0;
      }
      accepted.add(new Detachable(this, socket));
      return 1;
    }
  }
}
