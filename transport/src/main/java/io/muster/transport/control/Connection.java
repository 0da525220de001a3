package io.muster.transport.control;

import static java.util.Objects.requireNonNull;

import io.muster.transport.BackgroundFaults;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import io.muster.transport.wire.Handshake;
import io.muster.transport.wire.Secret;
import io.muster.transport.wire.SessionKeys;
import io.muster.transport.wire.Signer;
import io.muster.transport.wire.Wire;
import io.muster.transport.wire.WireException;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import io.netty.channel.Channel;
import io.netty.channel.ChannelHandlerContext;
import io.netty.handler.codec.ByteToMessageDecoder;
import io.netty.handler.codec.DecoderException;
import io.netty.handler.codec.MessageToByteEncoder;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.channels.SocketChannel;
import java.util.List;
import java.util.function.BiConsumer;
import org.jspecify.annotations.Nullable;

/**
 * A TCP connection that carries a {@link Handshake}, then messages: each a 32-bit length, the
 * bytes, and their tag.
 */
public final class Connection {
  /** Is called on the event loop. Throwing {@link WireException} closes the connection. */
  public interface Listener {
    /** Something has answered a dial. It has not proven the secret yet. */
    default void onReached(Connection connection) {}

    /** The other end has proven the secret. Messages may be sent from now on. */
    default void onProven(Connection connection) {}

    /** The other end sent a message. */
    void onMessage(Connection connection, Decoder message);

    /** The connection has ended, or could not be made. Called once. */
    void onClosed(Connection connection, @Nullable Throwable cause);
  }

  /** Null if no socket could be made. */
  private final @Nullable Channel channel;

  private final Listener listener;
  private final BackgroundFaults faults;

  /** Null until the other end has proven the secret. */
  private volatile @Nullable SessionKeys session;

  private @Nullable Handshake handshake;

  /** The first failure. Whatever arrives after it is dropped. */
  private @Nullable Throwable cause;

  Connection(@Nullable Channel channel, Listener listener, BackgroundFaults faults) {
    this.faults = faults;
    this.channel = channel;
    this.listener = listener;
    if (channel != null) {
      channel.config().setAutoClose(false);
      channel.pipeline().addLast(new Reader(), new Writer());
    }
  }

  private Channel channel() {
    return requireNonNull(channel);
  }

  void startHandshake(Secret secret, boolean dialled) {
    handshake = new Handshake(secret, dialled, bytes -> write(Unpooled.wrappedBuffer(bytes)));
  }

  /** Sends a message, from any thread, unless the connection has ended. */
  public void send(Encoder message) {
    write(message.toByteArray());
  }

  private void write(Object bytes) {
    if (isOpen()) {
      // A failed write must not close the channel: what the peer sent last may still be unread.
      var _ = channel().writeAndFlush(bytes);
    }
  }

  /** Closes the connection, after the messages already sent. */
  public void close() {
    if (isOpen()) {
      var _ = channel().close();
    }
  }

  void closeIfUnproven() {
    if (!isProven()) {
      close();
    }
  }

  /**
   * Takes the socket from the event loop, which must have read no more than it has delivered. The
   * listener hears nothing further.
   */
  public void detach(BiConsumer<SocketChannel, SessionKeys> recipient) {
    SocketChannel socket = ((Channels.Detachable) channel()).detachSocket();
    Runnable handOver = () -> recipient.accept(socket, requireNonNull(session));
    channel().deregister().addListener(_ -> faults.tryToRun(handOver));
  }

  /** Returns whether the other end has proven the secret. */
  public boolean isProven() {
    return session != null;
  }

  boolean isOpen() {
    return channel != null && channel.isOpen();
  }

  public InetAddress localAddress() {
    return ((InetSocketAddress) channel().localAddress()).getAddress();
  }

  public InetAddress remoteAddress() {
    return ((InetSocketAddress) channel().remoteAddress()).getAddress();
  }

  /** Signs on the event loop, where messages have the order in which they leave. */
  private final class Writer extends MessageToByteEncoder<byte[]> {
    Writer() {
      super(byte[].class, false);
    }

    @Override
    protected void encode(ChannelHandlerContext context, byte[] message, ByteBuf out) {
      out.writeInt(message.length)
          .writeBytes(message)
          .writeBytes(requireNonNull(session).sign(message));
    }
  }

  private final class Reader extends ByteToMessageDecoder {
    @Override
    protected void decode(ChannelHandlerContext context, ByteBuf in, List<Object> out) {
      SessionKeys keys = session;
      if (cause != null) {
        in.skipBytes(in.readableBytes());
      } else if (keys == null) {
        advanceHandshake(requireNonNull(handshake), in);
      } else if (in.readableBytes() >= Integer.BYTES) {
        readMessage(keys, in);
      }
    }

    private void advanceHandshake(Handshake steps, ByteBuf in) {
      if (in.readableBytes() >= steps.wantedBytes()) {
        session = steps.take(read(in, steps.wantedBytes()));
        if (isProven()) {
          listener.onProven(Connection.this);
        }
      }
    }

    private void readMessage(SessionKeys keys, ByteBuf in) {
      int length = Wire.checkLength(in.getInt(in.readerIndex()));
      if (in.readableBytes() >= Integer.BYTES + length + Signer.TAG_BYTES) {
        byte[] message = read(in.skipBytes(Integer.BYTES), length);
        if (!keys.verify(message, read(in, Signer.TAG_BYTES))) {
          throw new WireException("a message that was changed on its way");
        }
        listener.onMessage(Connection.this, new Decoder(message));
      }
    }

    private static byte[] read(ByteBuf in, int length) {
      byte[] bytes = new byte[length];
      in.readBytes(bytes);
      return bytes;
    }

    @Override
    public void exceptionCaught(ChannelHandlerContext context, Throwable thrown) {
      if (cause == null) {
        cause = thrown instanceof DecoderException ? thrown.getCause() : thrown;
      }
      if (thrown instanceof Error) {
        faults.report(thrown);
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
