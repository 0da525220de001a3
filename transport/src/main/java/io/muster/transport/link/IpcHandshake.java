package io.muster.transport.link;

import io.aeron.ExclusivePublication;
import io.muster.transport.Contact;
import java.io.EOFException;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.channels.SocketChannel;
import java.util.concurrent.locks.LockSupport;
import org.jspecify.annotations.Nullable;

/**
 * One end's attempt at an {@link IpcLink}. Both ends run the same two exchanges at once: "here is
 * my log, if I have one", then "I could attach to yours". It takes four times yes.
 */
final class IpcHandshake implements AutoCloseable {
  /** Gives the rank's driver, which it may have to start. */
  interface Drivers {
    IpcDriver get() throws IOException;
  }

  private static final int NO_LOG = 0;

  private final SocketChannel socket;
  private final Contact peer;
  private final ByteBuffer inbox = ByteBuffer.allocate(3 * Integer.BYTES);

  private @Nullable IpcDriver driver;
  private @Nullable ExclusivePublication publication;
  private @Nullable IpcReader reader;
  private String obstacle = "a peer could not use shared memory; its log says why";

  IpcHandshake(SocketChannel socket, Contact peer) {
    this.socket = socket;
    this.peer = peer;
  }

  /** Returns the link, or null if either end met an {@link #obstacle}. */
  @Nullable SocketLink run(Drivers drivers) throws IOException {
    try {
      driver = drivers.get();
      publication = driver.publish();
    } catch (IOException e) {
      obstacle = String.valueOf(e.getMessage());
    }
    socket.configureBlocking(false);
    send(publication == null ? NO_LOG : publication.streamId());
    send(driver == null ? 0 : driver.sleepCounterId());
    int streamId = receive(0);
    int sleepCounterId = receive(1);
    if (publication != null && streamId != NO_LOG) {
      attach(streamId, sleepCounterId);
    }
    send(reader == null ? 0 : 1);
    if (receive(2) == 0 || driver == null || publication == null || reader == null) {
      return null;
    }
    SocketLink link =
        new IpcLink(driver, publication, reader, socket, new PeerMemory(SharedMemory.pidOf(peer)));
    publication = null;
    reader = null;
    return link;
  }

  String obstacle() {
    return obstacle;
  }

  private void attach(int streamId, int sleepCounterId) throws IOException {
    try {
      reader = new IpcReader(peer, streamId, sleepCounterId, this::idle);
    } catch (UncheckedIOException e) {
      throw e.getCause();
    } catch (RuntimeException e) {
      obstacle = "Aeron could not attach to a peer's log (" + e.getMessage() + ")";
    }
  }

  private void send(int value) throws IOException {
    ByteBuffer bytes = ByteBuffer.allocate(Integer.BYTES).putInt(0, value);
    while (bytes.hasRemaining()) {
      socket.write(bytes);
    }
  }

  /** Returns the peer's n-th number. */
  private int receive(int n) throws IOException {
    try {
      while (inbox.position() < (n + 1) * Integer.BYTES) {
        idle();
      }
    } catch (UncheckedIOException e) {
      throw e.getCause();
    }
    return inbox.getInt(n * Integer.BYTES);
  }

  /**
   * Serves the peer, who is attaching to this rank's driver, and notices if either end gives up.
   */
  private void idle() {
    if (driver != null) {
      driver.pump();
    }
    try {
      if (socket.read(inbox) < 0) {
        throw new EOFException("the peer hung up");
      }
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    LockSupport.parkNanos(500_000);
  }

  /** Frees whatever did not become part of a link. */
  @Override
  public void close() {
    if (reader != null) {
      reader.close();
    }
    if (driver != null && publication != null) {
      driver.revoke(publication);
    }
  }
}
