package io.muster.transport;

import java.net.InetAddress;
import java.net.InetSocketAddress;

/**
 * Where a process listens.
 *
 * <p>A host whose name resolves to loopback, as on Debian, does not know by which address others
 * reach it. If the rendezvous goes by that name, the ranks there listen on every interface and
 * advertise the wildcard address, which means "wherever you found the rendezvous".
 *
 * @param ip what it listens on, and advertises
 * @param rendezvous the address by which it reaches the host that the rendezvous's URI names
 */
public record ListenAddress(InetAddress ip, InetAddress rendezvous) {
  public static final InetAddress EVERYWHERE = InetAddress.ofLiteral("0.0.0.0");

  /**
   * Returns where this process reaches a port of another, given the address that the other
   * advertises.
   */
  public InetSocketAddress locate(InetAddress advertised, int port) {
    return new InetSocketAddress(advertised.isAnyLocalAddress() ? rendezvous : advertised, port);
  }
}
