package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.GroupOptions;
import io.muster.ProcessGroup;
import io.muster.Transport;
import io.muster.core.Outcome;
import io.muster.core.ReduceOp;
import io.muster.core.RendezvousException;
import io.muster.core.Tensor;
import io.muster.core.Work;
import io.muster.group.telemetry.StatusClient;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Encoder;
import io.muster.transport.wire.Handshake;
import io.muster.transport.wire.Secret;
import io.muster.transport.wire.SessionKeys;
import io.muster.transport.wire.Wire;
import io.muster.transport.wire.WireException;
import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.net.DatagramPacket;
import java.net.DatagramSocket;
import java.net.InetAddress;
import java.net.Socket;
import java.net.SocketException;
import java.net.URI;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** Strangers at the ports of a job that is running. */
class AuthenticationTest {
  private static final String SECRET = "correct horse";

  private final List<AutoCloseable> open = new ArrayList<>();
  private int firstPort;
  private URI uri;
  private ProcessGroup zero;
  private ProcessGroup one;

  @BeforeEach
  void connect() throws IOException {
    firstPort = Fixtures.freePort();
    uri = URI.create("tcp://127.0.0.1:" + Fixtures.freePort());
    var first =
        Fixtures.onThread(
            () -> ProcessGroup.connect(options(0).portRange(firstPort, firstPort).build()));
    one = ProcessGroup.connect(options(1).build());
    zero = first.join();
    open.addAll(List.of(zero, one));
  }

  private GroupOptions.Builder options(int rank) {
    return GroupOptions.builder()
        .rendezvous(uri)
        .rank(rank)
        .size(2)
        .secret(SECRET)
        .transport(Transport.UDP);
  }

  @AfterEach
  void theJobIsUndisturbed() throws Exception {
    try {
      assertSums();
      assertThat(zero.view().epoch()).isZero();
    } finally {
      for (AutoCloseable each : open) {
        each.close();
      }
    }
  }

  private void assertSums() {
    int[] data = Fixtures.pattern(50_000, 0);
    Work<Outcome> work = one.async().allReduce(Tensor.of(new int[data.length]), ReduceOp.SUM);
    assertThat(zero.allReduce(Tensor.of(data), ReduceOp.SUM)).isEqualTo(work.await());
    assertThat(Arrays.mismatch(data, Fixtures.pattern(50_000, 0))).isEqualTo(-1);
  }

  private List<Integer> ports() {
    return List.of(uri.getPort(), firstPort);
  }

  private Socket dial(int port) throws IOException {
    Socket socket = new Socket(InetAddress.ofLiteral("127.0.0.1"), port);
    socket.setSoTimeout(30_000);
    open.add(socket);
    return socket;
  }

  /** Returns how many bytes came before the other end hung up. */
  private static long awaitDrop(Socket socket) throws IOException {
    try {
      return socket.getInputStream().transferTo(OutputStream.nullOutputStream());
    } catch (SocketException reset) {
      return 0;
    }
  }

  private static SessionKeys prove(Socket socket, String secret) throws IOException {
    ByteArrayOutputStream out = new ByteArrayOutputStream();
    Handshake handshake =
        new Handshake(Secret.from(Map.of(Secret.VARIABLE, secret)), true, out::writeBytes);
    SessionKeys session;
    do {
      out.writeTo(socket.getOutputStream());
      out.reset();
      session = handshake.take(socket.getInputStream().readNBytes(handshake.wantedBytes()));
    } while (session == null);
    return session;
  }

  @Test
  void aWrongSecretIsNamedAndNeverRepeated() {
    GroupOptions wrong = options(1).secret("battery staple").joining(true).build();
    assertThatThrownBy(() -> ProcessGroup.connect(wrong))
        .isInstanceOf(RendezvousException.class)
        .hasMessageContainingAll(uri.toString(), "same MUSTER_SECRET")
        .hasMessageNotContainingAny(SECRET, "battery");
    assertThat(wrong.toString()).doesNotContain("battery");
    assertThatThrownBy(() -> StatusClient.ask(uri, Secret.from(Map.of()), Duration.ofMinutes(1)))
        .hasMessageContaining("this process has none");
    assertThatThrownBy(() -> prove(dial(firstPort), ""))
        .isInstanceOf(WireException.WrongSecret.class);
  }

  @Test
  void httpGarbageAndSilenceAreDropped() throws IOException {
    List<Socket> strangers = new ArrayList<>();
    Random random = new Random(0);
    for (int port : ports()) {
      strangers.add(dial(port));
      strangers
          .getLast()
          .getOutputStream()
          .write("GET / HTTP/1.1\r\nHost: x\r\n\r\n".getBytes(StandardCharsets.US_ASCII));
      for (int i = 0; i < 300; i++) { // More than may wait at once. A third greet properly.
        byte[] garbage = new byte[i % 3 == 0 ? 0 : 8 + random.nextInt(100)];
        random.nextBytes(garbage);
        if (i % 3 == 1) {
          ByteBuffer.wrap(garbage).putLong(Wire.greeting(false));
        }
        strangers.add(dial(port));
        strangers.getLast().getOutputStream().write(garbage);
      }
    }
    assertSums();
    assertThat(
            StatusClient.ask(
                uri, Secret.from(Map.of(Secret.VARIABLE, SECRET)), Duration.ofMinutes(1)))
        .hasSize(2);
    for (Socket stranger : strangers) {
      assertThat(awaitDrop(stranger))
          .as("the greeting, a nonce and a refusal")
          .isLessThanOrEqualTo(40);
    }
  }

  @Test
  void evenWithTheSecretAnOversizedOrAlteredMessageIsDropped() throws IOException {
    Encoder claim = new Encoder().putLong(0).putBoolean(true).putInt(0).putInt(-1);
    PeerAddress.inMemory(1, 1).encode(claim);
    byte[] message = claim.putRanks(List.of()).putLong(0).toByteArray();
    for (int port : ports()) {
      Socket oversized = dial(port);
      prove(oversized, SECRET);
      new DataOutputStream(oversized.getOutputStream()).writeInt(Wire.MAX_MESSAGE_BYTES + 1);
      assertThat(awaitDrop(oversized)).isZero();
    }

    Socket socket = dial(uri.getPort());
    byte[] tag = prove(socket, SECRET).sign(message);
    byte[] signed =
        ByteBuffer.allocate(4 + message.length + tag.length)
            .putInt(message.length)
            .put(message)
            .put(tag)
            .array();
    socket.getOutputStream().write(signed);
    assertThat(socket.getInputStream().read()).as("an answer").isNotNegative();
    socket.getOutputStream().write(signed); // Its tag is good only once.
    awaitDrop(socket);
  }

  @Test
  void strayDatagramsAreDropped() throws IOException {
    Random random = new Random(0);
    try (DatagramSocket stranger = new DatagramSocket(0, InetAddress.ofLiteral("127.0.0.1"))) {
      for (int i = 0; i < 2000; i++) {
        byte[] garbage = new byte[random.nextInt(200)];
        random.nextBytes(garbage);
        if (garbage.length > 20) { // The number of the one link.
          ByteBuffer.wrap(garbage).putInt(garbage.length - 20, 1);
        }
        stranger.send(
            new DatagramPacket(garbage, garbage.length, stranger.getLocalAddress(), firstPort));
        if (i % 200 == 0) {
          assertSums();
        }
      }
    }
  }
}
