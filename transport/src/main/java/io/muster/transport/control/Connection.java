package io.muster.transport.control;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import io.muster.transport.wire.Wire;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import io.netty.channel.Channel;
import io.netty.channel.ChannelHandlerContext;
import io.netty.handler.codec.ByteToMessageDecoder;
import io.netty.handler.codec.DecoderException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** A TCP connection that carries a greeting each way, then messages behind 32-bit lengths. */
public final class Connection {
  /** Is called on the event loop. Throwing {@link WireException} closes the connection. */
  public interface Listener {
    /** The other end sent a message. */
    void onMessage(Connection connection, Decoder message);

    /** The connection has ended, or could not be made. Called once. */
    void onClosed(Connection connection, @Nullable Throwable cause);
  }

  private final Channel channel;
  private final Listener listener;
  private volatile boolean greeted;
  private @Nullable Throwable cause;

  Connection(Channel channel, Listener listener) {
    this.channel = channel;
    this.listener = listener;
    channel.config().setAutoClose(false);
    channel.pipeline().addLast(new Reader());
  }

  /** Sends a message, from any thread, unless the connection has ended. */
  public void send(Encoder message) {
    byte[] bytes = message.toByteArray();
    write(Unpooled.buffer(Integer.BYTES + bytes.length).writeInt(bytes.length).writeBytes(bytes));
  }

  /** Closes the connection, after the messages already sent. */
  public void close() {
    if (channel.isOpen()) {
      var _ = channel.close();
    }
  }

  /** Returns whether the other end has shown that it is Muster. */
  public boolean isGreeted() {
    return greeted;
  }

  /** Returns this end's address. */
  public InetAddress localAddress() {
    return ((InetSocketAddress) channel.localAddress()).getAddress();
  }

  private void write(ByteBuf bytes) {
    if (channel.isOpen()) {
      // A failed write must not close the channel: what the peer sent last may still be unread.
      var _ = channel.writeAndFlush(bytes);
    }
  }

  void greet() {
    write(Unpooled.buffer(Wire.GREETING_BYTES).writeLong(Wire.greeting()));
  }

  private final class Reader extends ByteToMessageDecoder {
    @Override
    protected void decode(ChannelHandlerContext context, ByteBuf in, List<Object> out) {
      if (cause != null) {
        in.skipBytes(in.readableBytes());
      } else if (!greeted) {
        if (in.readableBytes() >= Wire.GREETING_BYTES) {
          Wire.checkGreeting(in.readLong());
          greeted = true;
        }
      } else if (in.readableBytes() >= Integer.BYTES) {
        int length = Wire.checkLength(in.getInt(in.readerIndex()));
        if (in.readableBytes() >= Integer.BYTES + length) {
          byte[] message = new byte[length];
          in.skipBytes(Integer.BYTES).readBytes(message);
          listener.onMessage(Connection.this, new Decoder(message));
        }
      }
    }

    @Override
    public void exceptionCaught(ChannelHandlerContext context, Throwable thrown) {
      if (cause == null) {
        cause = thrown instanceof DecoderException ? thrown.getCause() : thrown;
      }
      close();
    }

    @Override
    public void channelInactive(ChannelHandlerContext context) throws Exception {
      super.channelInactive(context);
      listener.onClosed(Connection.this, cause);
    }
  }
}
