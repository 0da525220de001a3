package io.muster.transport.link.aeron;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.transport.PortRange;
import io.muster.transport.wire.SessionKeys;
import io.muster.transport.wire.Sessions;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.StandardProtocolFamily;
import java.nio.ByteBuffer;
import java.nio.channels.DatagramChannel;
import org.junit.jupiter.api.Test;

class UdpSocketTest {
  private static final InetAddress LOOPBACK = InetAddress.ofLiteral("127.0.0.1");

  @Test
  void onlyALinksOwnUndamagedDatagramsPass() throws IOException {
    try (UdpSocket sender = new UdpSocket(LOOPBACK, PortRange.ANY);
        UdpSocket receiver = new UdpSocket(LOOPBACK, PortRange.ANY);
        DatagramChannel tap =
            DatagramChannel.open(StandardProtocolFamily.INET)
                .bind(new InetSocketAddress(LOOPBACK, 0))) {
      InetSocketAddress target = new InetSocketAddress(LOOPBACK, receiver.port());
      UdpSocket.Peer link = peer(target, 0, "link", false);
      receiver.admit(5, link);
      receiver.admit(6, peer(target, 0, "other link", false));
      sender.admit(0, peer((InetSocketAddress) tap.getLocalAddress(), 5, "link", true));
      ByteBuffer genuine = ByteBuffer.allocate(64 + UdpSocket.TRAILER_BYTES);

      // Loopback keeps the order, so whatever passes before the genuine one is a forgery.
      ByteBuffer buffer = ByteBuffer.allocate(1 << 16);
      for (int bit = 0; bit < genuine.capacity() * 8; bit++) {
        assertThat(sender.send(ByteBuffer.allocate(64))).isEqualTo(64);
        tap.receive(genuine.clear());
        byte[] damaged = genuine.array().clone();
        damaged[bit / 8] ^= (byte) (1 << bit % 8);
        tap.send(ByteBuffer.wrap(damaged), target);
        tap.send(ByteBuffer.wrap(genuine.array(), 0, bit / 8), target);
        tap.send(
            ByteBuffer.wrap(genuine.array().clone()).putInt(genuine.capacity() - Integer.BYTES, 6),
            target);
        tap.send(genuine.clear(), target);
        tap.send(genuine.clear(), target); // A replay.
        UdpSocket.Peer from;
        do {
          from = receiver.receive(buffer);
        } while (from == null);
        assertThat(from).as("bit " + bit).isSameAs(link);
        assertThat(buffer.flip()).as("bit " + bit).isEqualTo(ByteBuffer.allocate(64));
        assertThat(receiver.receive(buffer)).as("bit " + bit).isNull();
      }
    }
  }

  private static UdpSocket.Peer peer(
      InetSocketAddress address, int number, String name, boolean dialled) {
    SessionKeys keys = Sessions.of(name, dialled);
    return new UdpSocket.Peer(address, number, keys.datagrams(true), keys.datagrams(false));
  }
}
