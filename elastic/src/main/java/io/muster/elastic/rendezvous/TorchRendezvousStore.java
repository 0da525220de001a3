package io.muster.elastic.rendezvous;

import static java.util.Objects.requireNonNull;

import io.muster.spi.RendezvousStore;
import io.muster.transport.ListenAddress;
import io.muster.transport.link.Sockets;
import io.muster.transport.wire.Secret;
import java.io.ByteArrayOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Proxy;
import java.net.Socket;
import java.net.URI;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The store of {@code torch://host:port/key}: one key of the TCPStore that torchrun's agent runs.
 *
 * <p>A request is an opcode and its arguments. Numbers are little-endian, and a string is a 64-bit
 * length and its bytes. One request does all that is needed: a compare-and-set, which takes a
 * missing key to be empty if that is what is expected.
 */
final class TorchRendezvousStore implements RendezvousStore {
  private static final byte VALIDATE = 0;
  private static final byte COMPARE_SET = 2;
  private static final int MAGIC = 0x3C85F7CE;
  private static final int TIMEOUT_MS = 5000;

  private final URI uri;
  private final RendezvousHost host;
  private @Nullable Socket socket;

  TorchRendezvousStore(URI uri, Secret secret) {
    this.uri = uri;
    host = new RendezvousHost(uri, secret);
  }

  @Override
  public String compareAndSet(String expected, String next) throws IOException {
    try {
      ByteArrayOutputStream request = new ByteArrayOutputStream();
      request.write(COMPARE_SET);
      for (String text : List.of("muster" + uri.getPath(), expected, next)) {
        byte[] bytes = text.getBytes(StandardCharsets.ISO_8859_1);
        new DataOutputStream(request).writeLong(Long.reverseBytes(bytes.length));
        request.write(bytes);
      }
      request.writeTo(connected().getOutputStream());
      return readString(connected().getInputStream());
    } catch (IOException e) {
      close();
      throw e;
    }
  }

  static String readString(InputStream stream) throws IOException {
    DataInputStream in = new DataInputStream(stream);
    try {
      long length = Long.reverseBytes(in.readLong());
      if (length < 0 || length > MAX_BYTES) {
        throw new IOException(
            "a reply of %s bytes, where the limit is %d: is it torchrun's store?"
                .formatted(Long.toUnsignedString(length), MAX_BYTES));
      }
      byte[] bytes = new byte[(int) length];
      in.readFully(bytes);
      return new String(bytes, StandardCharsets.ISO_8859_1);
    } catch (EOFException e) {
      throw new IOException("the store hung up", e);
    }
  }

  private Socket connected() throws IOException {
    if (socket != null) {
      return socket;
    }
    IOException failure = null;
    for (InetAddress address : host.addresses()) {
      Socket fresh = new Socket(Proxy.NO_PROXY);
      socket = fresh;
      try {
        fresh.connect(new InetSocketAddress(address, HostAndPort.of(uri).port()), TIMEOUT_MS);
        fresh.setSoTimeout(TIMEOUT_MS);
        fresh.setTcpNoDelay(true);
        ByteBuffer opening = ByteBuffer.allocate(1 + Integer.BYTES).order(ByteOrder.LITTLE_ENDIAN);
        fresh.getOutputStream().write(opening.put(VALIDATE).putInt(MAGIC).array());
        return fresh;
      } catch (IOException e) {
        close();
        failure = e;
      }
    }
    throw requireNonNull(failure);
  }

  @Override
  public InetAddress localAddress() throws IOException {
    return connected().getLocalAddress();
  }

  /**
   * Returns where to listen, which is every interface if the store's host name hides this host's
   * address.
   */
  ListenAddress listenAddress() throws IOException {
    Socket open = connected();
    return host.listenAddress(open.getLocalAddress(), open.getInetAddress());
  }

  @Override
  public void close() {
    if (socket != null) {
      Sockets.close(socket);
      socket = null;
    }
  }
}
