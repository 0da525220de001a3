package io.muster.transport.link.aeron;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.transport.PortRange;
import io.muster.transport.wire.Secret;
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
      Secret secret = Secret.random();
      UdpSocket.Peer link =
          new UdpSocket.Peer(target, 0, secret.signer("back"), secret.signer("forth"));
      receiver.admit(5, link);
      receiver.admit(
          6,
          new UdpSocket.Peer(target, 0, secret.signer("other back"), secret.signer("other forth")));
      sender.admit(
          0,
          new UdpSocket.Peer(
              (InetSocketAddress) tap.getLocalAddress(),
              5,
              secret.signer("forth"),
              secret.signer("back")));
      assertThat(sender.send(ByteBuffer.allocate(64))).isEqualTo(64);
      ByteBuffer genuine = ByteBuffer.allocate(64 + UdpSocket.TRAILER_BYTES);
      tap.receive(genuine);

      // Loopback keeps the order, so whatever passes before the genuine one is a forgery.
      ByteBuffer buffer = ByteBuffer.allocate(1 << 16);
      for (int bit = 0; bit < genuine.capacity() * 8; bit++) {
        byte[] damaged = genuine.array().clone();
        damaged[bit / 8] ^= (byte) (1 << bit % 8);
        tap.send(ByteBuffer.wrap(damaged), target);
        tap.send(ByteBuffer.wrap(genuine.array(), 0, bit / 8), target);
        tap.send(ByteBuffer.wrap(genuine.array().clone()).putInt(64, 6), target);
        tap.send(genuine.clear(), target);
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
}
