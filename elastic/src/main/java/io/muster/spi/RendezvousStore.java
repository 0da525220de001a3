package io.muster.spi;

import java.io.IOException;
import java.net.InetAddress;

/**
 * One short text that all processes of a job can read and replace, such as a key in etcd or a row
 * in a database.
 *
 * <p>Ranks meet at a rendezvous server that one of them runs. The first rank to come starts it, and
 * writes its address into the store. If that process dies, another rank starts a server and
 * replaces the address. The store has no say in who is a member, and carries no tensors. It need
 * not be trusted, because what Muster writes there is signed with the job's secret.
 *
 * <p>One thread calls a store at a time, though not always the same one. A call should give up
 * within a few seconds: Muster's timeouts and {@code ProcessGroup.close()} wait for it to return.
 *
 * <p>An {@link IOException} means "try again". Muster does so until its timeout, and then reports
 * the exception's message. Anything else that is thrown ends a rank's attempt to connect: a {@link
 * io.muster.core.RendezvousException} reaches the user as it is, and others become the cause of
 * one. A store that fails after the group has formed only keeps joiners from finding it.
 */
public interface RendezvousStore extends AutoCloseable {
  /** The length of the longest text. Muster writes only printable ASCII, one byte a character. */
  int MAX_BYTES = 1024;

  /**
   * Replaces the text with {@code next} if it equals {@code expected}, atomically among all
   * processes. A missing entry counts as the empty text, and the empty text may be stored by
   * removing the entry. Muster reads the text by passing two empty strings, up to 40 times a second
   * while a rank looks for the server.
   *
   * @return the text after the call, whether it was replaced or not; never null, and no longer than
   *     {@link #MAX_BYTES}
   * @throws IOException if the store cannot be reached at the moment
   */
  String compareAndSet(String expected, String next) throws IOException;

  /**
   * Returns the address of this host at which the job's other processes can reach it, where this
   * rank then listens. The local address of the connection to the store is usually right. {@code
   * MUSTER_BIND_ADDRESS} overrides it. The default is loopback, which serves only one host.
   *
   * @return the address of one interface, never the wildcard address
   * @throws IOException if the store cannot be reached at the moment
   */
  default InetAddress localAddress() throws IOException {
    return InetAddress.getLoopbackAddress();
  }

  /** Releases this process's connection to the store. The text stays, for the other processes. */
  @Override
  default void close() {}
}
