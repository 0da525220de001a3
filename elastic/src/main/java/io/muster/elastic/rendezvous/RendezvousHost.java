package io.muster.elastic.rendezvous;

import io.muster.core.RendezvousException;
import io.muster.transport.ListenAddress;
import io.muster.transport.wire.Secret;
import java.net.InetAddress;
import java.net.URI;
import java.net.UnknownHostException;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Locale;
import java.util.Set;

/**
 * The host in a rendezvous's URI: which addresses its name means, and where to listen so that other
 * hosts can connect.
 */
public record RendezvousHost(URI uri, Secret secret) {
  /** Returns its addresses. Throws if one is beyond loopback and there is no secret. */
  List<InetAddress> addresses() {
    try {
      Set<InetAddress> addresses = new LinkedHashSet<>();
      for (InetAddress address : InetAddress.getAllByName(uri.getHost())) {
        addresses.add(address.isAnyLocalAddress() ? InetAddress.getLoopbackAddress() : address);
      }
      // A name with addresses of both kinds is this host's, and its loopback address will do.
      if (!secret.opensToOtherHosts()
          && addresses.stream().anyMatch(InetAddress::isLoopbackAddress)) {
        addresses.removeIf(address -> !address.isLoopbackAddress());
      }
      addresses.forEach(secret::checkMayUse);
      return List.copyOf(addresses);
    } catch (UnknownHostException e) {
      throw new RendezvousException(
          "Cannot resolve the host of the rendezvous %s. Check MASTER_ADDR or MUSTER_RENDEZVOUS."
              .formatted(uri),
          e);
    }
  }

  /** Returns where a server for it listens. */
  public List<InetAddress> listeningAddresses() {
    List<InetAddress> addresses = addresses();
    return addresses.stream().anyMatch(this::hidesOutwardAddress)
        ? List.of(ListenAddress.EVERYWHERE)
        : addresses;
  }

  /** Returns where a rank listens, given the two ends of its connection to the host. */
  ListenAddress listenAddress(InetAddress local, InetAddress remote) {
    return new ListenAddress(
        hidesOutwardAddress(remote) ? ListenAddress.EVERYWHERE : local, remote);
  }

  /**
   * Returns whether the name means loopback here, but other hosts may know this one by it too, as
   * on Debian.
   */
  private boolean hidesOutwardAddress(InetAddress resolved) {
    return resolved.isLoopbackAddress() && secret.opensToOtherHosts() && !isSpeltAsLoopback(uri);
  }

  /** Returns whether a URI's host is loopback, whoever reads it. */
  public static boolean isSpeltAsLoopback(URI uri) {
    String host = String.valueOf(uri.getHost()).toLowerCase(Locale.ROOT);
    try {
      return InetAddress.ofLiteral(host).isLoopbackAddress();
    } catch (IllegalArgumentException isName) {
      return host.matches("(.*[.-])?localhost6?(\\..*)?|ip6-loopback");
    }
  }
}
