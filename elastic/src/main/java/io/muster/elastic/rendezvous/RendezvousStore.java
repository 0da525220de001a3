package io.muster.elastic.rendezvous;

import io.muster.transport.ListenAddress;
import java.io.IOException;
import java.net.URI;

/**
 * One short text that all processes of a job can read and replace. It is not trusted, and decides
 * nothing: it only says where the rendezvous server is. One thread uses it at a time.
 */
public interface RendezvousStore extends AutoCloseable {
  /** The longest text. A board must not read more. */
  int MAX_BYTES = 1024;

  /** A kind of board in another module, which {@link java.util.ServiceLoader} finds. */
  interface Provider {
    String scheme();

    /** Throws {@link IllegalArgumentException} unless the URI names a board. */
    void check(URI uri);

    /** Returns the board, without waiting to reach it. */
    RendezvousStore open(URI uri);
  }

  /**
   * Replaces the text if it is the expected one, and returns what it is then. A new board's is
   * empty.
   *
   * @throws IOException if the board cannot be reached at the moment
   */
  String compareAndSet(String expected, String next) throws IOException;

  default String read() throws IOException {
    return compareAndSet("", "");
  }

  /** Returns where other users of the board are likely to reach this process. */
  ListenAddress listenAddress() throws IOException;

  @Override
  default void close() {}
}
