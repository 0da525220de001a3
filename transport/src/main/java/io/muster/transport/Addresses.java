package io.muster.transport;

import java.io.IOException;
import java.math.BigInteger;
import java.net.Inet6Address;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.NetworkInterface;
import java.net.SocketException;
import java.nio.channels.DatagramChannel;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;

/** The addresses of this host, as users name them. */
public final class Addresses {
  private Addresses() {}

  /**
   * Returns the address that a literal, a host name, an interface or a subnet stands for. With an
   * interface or a subnet, one setting can serve every host.
   *
   * @throws IllegalArgumentException with the fix
   */
  public static InetAddress named(String name) {
    try {
      if (name.contains("/")) {
        return inSubnet(name);
      }
      NetworkInterface nic = NetworkInterface.getByName(name);
      return nic == null
          ? InetAddress.getByName(name)
          : first(nic.inetAddresses(), "The interface " + name + " has no address");
    } catch (IOException e) {
      throw new IllegalArgumentException(
          "Cannot resolve " + name + ". Give an address, an interface or a subnet of this host.",
          e);
    }
  }

  private static InetAddress inSubnet(String subnet) throws SocketException {
    String[] parts = subnet.split("/", 2);
    byte[] base = InetAddress.ofLiteral(parts[0]).getAddress();
    int hostBits =
        parts[1].matches("\\d{1,3}") ? base.length * Byte.SIZE - Integer.parseInt(parts[1]) : -1;
    if (hostBits < 0) {
      throw new IllegalArgumentException("Write a subnet like 10.1.0.0/16 or fd00::/64.");
    }
    BigInteger prefix = new BigInteger(1, base).shiftRight(hostBits);
    return first(
        all()
            .filter(
                address ->
                    address.getAddress().length == base.length
                        && new BigInteger(1, address.getAddress())
                            .shiftRight(hostBits)
                            .equals(prefix)),
        "This host has no address in " + subnet);
  }

  /**
   * Returns the best of the addresses. It prefers IPv4, and skips link-local ones, which mean
   * nothing to a peer with other interfaces.
   */
  private static InetAddress first(Stream<InetAddress> addresses, String ifNone)
      throws SocketException {
    Optional<InetAddress> best =
        addresses
            .filter(address -> !isScoped(address))
            .min(Comparator.comparingInt(address -> address.getAddress().length));
    if (best.isEmpty()) {
      throw new IllegalArgumentException(
          ifNone + ". Its outward addresses: " + describeOutward() + ".");
    }
    return best.get();
  }

  /** Returns whether the address is of use only together with the name of an interface. */
  public static boolean isScoped(InetAddress address) {
    return address instanceof Inet6Address && address.isLinkLocalAddress();
  }

  /** Returns whether an address is one of this host's. */
  public static boolean isLocal(InetAddress address) {
    try {
      return address.isLoopbackAddress() || NetworkInterface.getByInetAddress(address) != null;
    } catch (SocketException unknown) {
      return true; // Listening on it will show.
    }
  }

  /** Returns the address from which this host would reach another. It sends nothing. */
  public static InetAddress routeTo(InetSocketAddress remote) throws IOException {
    try (DatagramChannel channel = DatagramChannel.open()) {
      return ((InetSocketAddress) channel.connect(remote).getLocalAddress()).getAddress();
    }
  }

  private static Stream<InetAddress> all() throws SocketException {
    return NetworkInterface.networkInterfaces().flatMap(NetworkInterface::inetAddresses);
  }

  /** Lists the addresses that other hosts might reach. */
  public static String describeOutward() throws SocketException {
    List<String> outward =
        all()
            .filter(address -> !address.isLoopbackAddress() && !isScoped(address))
            .map(Addresses::literal)
            .toList();
    return outward.isEmpty() ? "none" : String.join(", ", outward);
  }

  /** Returns an address as text, without the interface that Java adds. */
  public static String literal(InetAddress address) {
    return address.getHostAddress().replaceFirst("%.*", "");
  }
}
