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
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;

class UdpSocketTest {
  private static final InetAddress LOOPBACK = InetAddress.ofLiteral("127.0.0.1");
  private static final int FULL_BYTES = 1408;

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
      ByteBuffer genuine = ByteBuffer.allocate(64 + UdpSocket.OVERHEAD_BYTES);

      // Loopback keeps the order, so whatever passes before the genuine one is a forgery.
      ByteBuffer buffer = ByteBuffer.allocate(1 << 16);
      for (int bit = 0; bit < genuine.capacity() * 8; bit++) {
        assertThat(sender.send(0, ByteBuffer.allocate(64))).isEqualTo(64);
        tap.receive(genuine.clear());
        byte[] damaged = genuine.array().clone();
        damaged[bit / 8] ^= (byte) (1 << bit % 8);
        tap.send(ByteBuffer.wrap(damaged), target);
        tap.send(ByteBuffer.wrap(genuine.array(), 0, bit / 8), target);
        tap.send(ByteBuffer.wrap(genuine.array().clone()).putInt(0, 6), target);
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

  /** The tap has no offload, so it gets the packets as they are on a wire. */
  @Test
  void aBatchIsSeparatePacketsOnTheWireAndArrivesInOrder() throws IOException {
    try (UdpSocket sender = new UdpSocket(LOOPBACK, PortRange.ANY);
        UdpSocket receiver = new UdpSocket(LOOPBACK, PortRange.ANY);
        DatagramChannel tap =
            DatagramChannel.open(StandardProtocolFamily.INET)
                .bind(new InetSocketAddress(LOOPBACK, 0))) {
      InetSocketAddress target = new InetSocketAddress(LOOPBACK, receiver.port());
      sender.admit(1, peer(target, 5, "link", true));
      sender.admit(2, peer((InetSocketAddress) tap.getLocalAddress(), 6, "other link", true));
      receiver.admit(5, peer(target, 1, "link", false));
      List<Integer> lengths = new ArrayList<>(Collections.nCopies(50, FULL_BYTES));
      lengths.set(3, 64);
      ByteBuffer buffer = ByteBuffer.allocate(1 << 16);
      for (int link = 1; link <= 2; link++) {
        for (int i = 0; i < lengths.size(); i++) {
          assertThat(sender.send(link, numbered(i, lengths.get(i)))).isEqualTo(lengths.get(i));
        }
      }
      sender.receive(buffer);
      sender.receive(buffer);
      assertThat(sender.hasBatch()).isFalse();

      for (int i = 0; i < lengths.size(); i++) {
        while (receiver.receive(buffer) == null) {
          Thread.onSpinWait();
        }
        assertThat(buffer.flip()).isEqualTo(numbered(i, lengths.get(i)));
        tap.receive(buffer.clear());
        assertThat(buffer.position()).isEqualTo(lengths.get(i) + UdpSocket.OVERHEAD_BYTES);
      }
    }
  }

  @Test
  @EnabledOnOs(OS.LINUX)
  void fullDatagramsWaitForEachOther() throws IOException {
    try (UdpSocket socket = new UdpSocket(LOOPBACK, PortRange.ANY)) {
      socket.admit(1, peer(new InetSocketAddress(LOOPBACK, socket.port()), 5, "link", true));
      socket.send(1, ByteBuffer.allocate(FULL_BYTES));
      assertThat(socket.hasBatch()).isTrue();
      socket.send(1, ByteBuffer.allocate(64));
      assertThat(socket.hasBatch()).isFalse();
    }
  }

  private static ByteBuffer numbered(int number, int length) {
    return ByteBuffer.allocate(length).putInt(0, number).putInt(length - Integer.BYTES, number);
  }

  private static UdpSocket.Peer peer(
      InetSocketAddress address, int number, String name, boolean dialled) {
    SessionKeys keys = Sessions.of(name, dialled);
    return new UdpSocket.Peer(
        address, number, FULL_BYTES, keys.datagrams(true), keys.datagrams(false));
  }
}
