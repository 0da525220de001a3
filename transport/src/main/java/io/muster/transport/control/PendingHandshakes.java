package io.muster.transport.control;

import java.time.Duration;
import java.util.LinkedHashSet;
import java.util.SequencedSet;

/**
 * The accepted connections that have yet to prove the secret. Both their number and their time are
 * limited, so that strangers cannot use up descriptors. A rank that is dropped for being slow dials
 * again. The TLS handshake that may follow is not limited here, since those of a large group can
 * take far longer. It runs on the event loop.
 */
final class PendingHandshakes {
  private static final Duration TIMEOUT = Duration.ofSeconds(3);
  private static final int CAPACITY = 256;

  private final EventLoop loop;
  private final SequencedSet<Connection> waiting = new LinkedHashSet<>();

  PendingHandshakes(EventLoop loop) {
    this.loop = loop;
  }

  void add(Connection connection) {
    if (waiting.size() == CAPACITY) {
      waiting.removeIf(each -> each.knowsSecret() || !each.isOpen());
    }
    if (waiting.size() == CAPACITY) {
      dropIfUnproven(waiting.getFirst());
    }
    waiting.add(connection);
    loop.schedule(TIMEOUT, () -> dropIfUnproven(connection));
  }

  private void dropIfUnproven(Connection connection) {
    if (waiting.remove(connection) && !connection.knowsSecret()) {
      connection.close();
    }
  }
}
