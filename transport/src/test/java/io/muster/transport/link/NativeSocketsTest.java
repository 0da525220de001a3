package io.muster.transport.link;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;

class NativeSocketsTest {
  /** Nobody even accepts the connection, as if the other process were too busy. */
  @Test
  @EnabledOnOs(OS.LINUX)
  void theKernelHasTimedTheRoundTripOfTheConnect() throws IOException {
    try (ServerSocketChannel server =
        ServerSocketChannel.open()
            .bind(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0))) {
      long startNs = System.nanoTime();
      try (SocketChannel client = SocketChannel.open(server.getLocalAddress())) {
        long connectNs = System.nanoTime() - startNs;
        assertThat(NativeSockets.roundTripNs(client)).isBetween(1L, connectNs);
      }
    }
  }
}
