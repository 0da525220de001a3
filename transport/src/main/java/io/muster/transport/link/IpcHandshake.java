package io.muster.transport.link;

import static java.util.Objects.requireNonNull;

import io.aeron.ExclusivePublication;
import io.muster.transport.PeerAddress;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.channels.SocketChannel;
import org.jspecify.annotations.Nullable;

/** An attempt at an {@link IpcLink}. */
final class IpcHandshake extends SameHostHandshake {
  /** Gives the rank's driver, which it may have to start. */
  interface Drivers {
    IpcDriver get() throws IOException;
  }

  private final Drivers drivers;
  private @Nullable IpcDriver driver;
  private @Nullable ExclusivePublication publication;
  private @Nullable IpcReader reader;

  IpcHandshake(SocketChannel socket, PeerAddress peer, Drivers drivers) {
    super(socket, peer);
    this.drivers = drivers;
  }

  @Override
  Offer offer() throws IOException {
    driver = drivers.get();
    publication = driver.publish();
    return new Offer(publication.streamId(), driver.sleepCounterId());
  }

  @Override
  void attach(Offer theirs) throws IOException {
    try {
      reader = new IpcReader(peer, theirs.first(), theirs.second(), this::idle);
    } catch (RuntimeException e) {
      throw new IOException(e.getMessage(), e);
    }
  }

  private void idle() {
    try {
      exchange.idle();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** The peer is attaching to this rank's driver. */
  @Override
  void servePeer() {
    if (driver != null) {
      driver.pump();
    }
  }

  @Override
  SameHostLink link() {
    SameHostLink link =
        new IpcLink(
            requireNonNull(driver),
            requireNonNull(publication),
            requireNonNull(reader),
            socket,
            peer);
    publication = null;
    reader = null;
    return link;
  }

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
