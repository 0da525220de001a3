package io.muster.transport.control;

import io.netty.buffer.ByteBuf;
import io.netty.channel.Channel;
import io.netty.channel.ChannelId;
import io.netty.channel.socket.SocketProtocolFamily;
import io.netty.channel.socket.nio.NioServerSocketChannel;
import io.netty.channel.socket.nio.NioSocketChannel;
import java.io.IOException;
import java.net.Inet4Address;
import java.net.InetAddress;
import java.nio.channels.SocketChannel;
import java.nio.channels.spi.SelectorProvider;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;

/** Netty's channels, opened up so that a connection's socket can become a data link. */
final class Channels {
  /** How long a port accepts nothing after it has failed to. It would fail again at once. */
  private static final Duration ACCEPT_PAUSE = Duration.ofMillis(50);

  private Channels() {}

  /** Netty's own ids need a hardware address, and on a host without one it logs a warning. */
  private record Id(long number) implements ChannelId {
    private static final AtomicLong LAST = new AtomicLong();

    Id() {
      this(LAST.incrementAndGet());
    }

    @Override
    public String asShortText() {
      return Long.toHexString(number);
    }

    @Override
    public String asLongText() {
      return asShortText();
    }

    @Override
    public int compareTo(ChannelId other) {
      return asLongText().compareTo(other.asLongText());
    }
  }

  /** A connection whose socket can be taken out of Netty. */
  static final class Detachable extends NioSocketChannel {
    private boolean detached;

    Detachable(@Nullable Channel parent, SocketChannel socket) {
      super(parent, socket);
    }

    @Override
    protected ChannelId newId() {
      return new Id();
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
    private final EventLoop loop;

    Listening(InetAddress address, EventLoop loop) {
      super(SelectorProvider.provider(), familyOf(address));
      this.loop = loop;
    }

    @Override
    protected ChannelId newId() {
      return new Id();
    }

    /** The wildcard address stands for both families. */
    private static @Nullable SocketProtocolFamily familyOf(InetAddress address) {
      return address instanceof Inet4Address && !address.isAnyLocalAddress()
          ? SocketProtocolFamily.INET
          : null;
    }

    @Override
    protected int doReadMessages(List<Object> accepted) {
      try {
        SocketChannel socket = javaChannel().accept();
        if (socket != null) {
          accepted.add(new Detachable(this, socket));
          return 1;
        }
      } catch (IOException e) {
        loop.faults().onShortage(e);
        loop.schedule(ACCEPT_PAUSE, () -> config().setAutoRead(true));
        config().setAutoRead(false);
      }
      return 0;
    }
  }
}
