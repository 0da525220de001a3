package io.muster.transport.link;

import io.aeron.ExclusivePublication;
import io.muster.transport.Contact;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.channels.SocketChannel;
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
  private final Parley parley;

  private @Nullable IpcDriver driver;
  private @Nullable ExclusivePublication publication;
  private @Nullable IpcReader reader;
  private String obstacle = "a peer could not use shared memory; its log says why";

  IpcHandshake(SocketChannel socket, Contact peer) {
    this.socket = socket;
    this.peer = peer;
    parley = new Parley(socket, 3, this::servePeer);
  }

  /** Returns the link, or null if either end met an {@link #obstacle}. */
  @Nullable SocketLink run(Drivers drivers) throws IOException {
    try {
      driver = drivers.get();
      publication = driver.publish();
    } catch (IOException e) {
      obstacle = String.valueOf(e.getMessage());
    }
    parley.send(publication == null ? NO_LOG : publication.streamId());
    parley.send(driver == null ? 0 : driver.sleepCounterId());
    int streamId = parley.receive();
    int sleepCounterId = parley.receive();
    if (publication != null && streamId != NO_LOG) {
      attach(streamId, sleepCounterId);
    }
    parley.send(reader == null ? 0 : 1);
    if (parley.receive() == 0 || driver == null || publication == null || reader == null) {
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

  private void idle() {
    try {
      parley.idle();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** The peer is attaching to this rank's driver. */
  private void servePeer() {
    if (driver != null) {
      driver.pump();
    }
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
