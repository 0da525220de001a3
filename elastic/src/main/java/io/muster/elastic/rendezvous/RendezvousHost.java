package io.muster.elastic.rendezvous;

import io.muster.transport.Addresses;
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
public final class RendezvousHost {
  private final URI uri;
  private final Secret secret;
  private final HostName name;

  public RendezvousHost(URI uri, Secret secret) {
    this.uri = uri;
    this.secret = secret;
    name = new HostName(HostAndPort.of(uri).host());
  }

  /** Returns its addresses. Throws if one is beyond loopback and there is no secret. */
  List<InetAddress> addresses() throws UnknownHostException {
    Set<InetAddress> addresses = new LinkedHashSet<>();
    for (InetAddress address : name.lookUp()) {
      addresses.add(address.isAnyLocalAddress() ? InetAddress.getLoopbackAddress() : address);
    }
    // A name with addresses of both kinds is this host's, and its loopback address will do.
    if (!secret.opensToOtherHosts()
        && addresses.stream().anyMatch(InetAddress::isLoopbackAddress)) {
      addresses.removeIf(address -> !address.isLoopbackAddress());
    }
    addresses.forEach(secret::checkMayUse);
    return List.copyOf(addresses);
  }

  /**
   * Returns where a server for it listens. That is every interface if the name is not this host's,
   * as when it is forwarded here by a Kubernetes Service, or does not resolve yet.
   */
  public List<InetAddress> listeningAddresses() {
    try {
      List<InetAddress> own = addresses().stream().filter(Addresses::isLocal).toList();
      return own.isEmpty() || own.stream().anyMatch(this::hidesOutwardAddress)
          ? List.of(ListenAddress.EVERYWHERE)
          : own;
    } catch (UnknownHostException e) {
      return List.of(
          secret.opensToOtherHosts() ? ListenAddress.EVERYWHERE : InetAddress.getLoopbackAddress());
    }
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
    String host = HostAndPort.of(uri).host().toLowerCase(Locale.ROOT);
    try {
      return InetAddress.ofLiteral(host).isLoopbackAddress();
    } catch (IllegalArgumentException isName) {
      return host.matches("(.*[.-])?localhost6?(\\..*)?|ip6-loopback");
    }
  }
}
