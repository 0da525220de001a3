package io.muster.transport.link.aeron;

import static java.util.Objects.requireNonNull;

import io.aeron.ExclusivePublication;
import io.muster.transport.PeerAddress;
import io.muster.transport.link.LinkContext;
import io.muster.transport.link.ProvenSocket;
import io.muster.transport.link.SameHostHandshake;
import io.muster.transport.link.SameHostLink;
import java.io.IOException;
import java.io.UncheckedIOException;
import org.jspecify.annotations.Nullable;

/** An attempt at an {@link IpcLink}. */
final class IpcHandshake extends SameHostHandshake {

  private final IpcProvider provider;
  private final LinkContext local;
  private @Nullable IpcDriver driver;
  private @Nullable ExclusivePublication publication;
  private @Nullable IpcReader reader;

  IpcHandshake(ProvenSocket socket, PeerAddress peer, IpcProvider provider, LinkContext local) {
    super(socket, peer, provider::pump);
    this.provider = provider;
    this.local = local;
  }

  @Override
  protected Offer offer() throws IOException {
    driver = provider.driver(local);
    publication = driver.publish();
    return new Offer(publication.streamId(), driver.sleepCounterId());
  }

  @Override
  protected void attach(Offer theirs) throws IOException {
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

  @Override
  protected SameHostLink link() {
    SameHostLink link =
        new IpcLink(
            requireNonNull(driver), requireNonNull(publication), requireNonNull(reader), peer);
    publication = null;
    reader = null;
    return link;
  }

  @Override
  protected void cleanUp() {
    if (reader != null) {
      reader.close();
    }
    if (driver != null && publication != null) {
      driver.revoke(publication);
    }
  }
}
