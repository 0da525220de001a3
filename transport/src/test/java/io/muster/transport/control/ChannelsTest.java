package io.muster.transport.control;

import static org.assertj.core.api.Assertions.assertThat;

import io.netty.buffer.Unpooled;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import org.junit.jupiter.api.Test;

class ChannelsTest {
  @Test
  void aDetachedSocketKeepsItsBytesThoughNettyReadsAgain() throws Exception {
    try (ServerSocketChannel server =
            ServerSocketChannel.open()
                .bind(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0));
        SocketChannel peer = SocketChannel.open(server.getLocalAddress());
        SocketChannel own = server.accept()) {
      Channels.Detachable channel = new Channels.Detachable(null, own);
      SocketChannel socket = channel.detachSocket();
      socket.configureBlocking(true);
      peer.write(ByteBuffer.wrap(new byte[] {7}));

      assertThat(channel.doReadBytes(Unpooled.buffer(8))).isZero();
      assertThat(socket.socket().getInputStream().read()).isEqualTo(7);
    }
  }
}
