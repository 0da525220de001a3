package io.muster.elastic.rendezvous;

import io.muster.transport.BindOptions;
import io.muster.transport.control.EventLoop;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Proxy;
import java.net.Socket;
import java.net.SocketException;
import java.net.URI;
import java.nio.file.Path;
import java.util.Locale;
import java.util.ServiceLoader;

/** The kinds of rendezvous, by the schemes of their URIs. */
public final class RendezvousSchemes {
  private RendezvousSchemes() {}

  /** Throws {@link IllegalArgumentException} unless the URI names a rendezvous. */
  public static URI check(URI uri) {
    boolean valid =
        switch (schemeOf(uri)) {
          case "file" ->
              !uri.isOpaque()
                  && uri.getAuthority() == null
                  && uri.getQuery() == null
                  && uri.getFragment() == null;
          case "tcp", "torch" ->
              uri.getHost() != null && uri.getPort() > 0 && uri.getPort() <= 65535;
          case "hazelcast" -> {
            provider(uri).check(uri);
            yield true;
          }
          default -> false;
        };
    if (!valid) {
      throw new IllegalArgumentException(
          "The rendezvous "
              + uri
              + " is none of tcp://host:port, with a port from 1 to 65535, file:///absolute/path and hazelcast://host:port/job.");
    }
    return uri;
  }

  /** Returns a URI's scheme in lower case. */
  public static String schemeOf(URI uri) {
    return String.valueOf(uri.getScheme()).toLowerCase(Locale.ROOT);
  }

  /** Returns whether anything is at a {@code tcp://} or {@code file://} rendezvous on this host. */
  public static boolean isOccupied(URI uri) throws IOException {
    if (schemeOf(uri).equals("file")) {
      return !new FileRendezvousStore(Path.of(uri)).read().isEmpty();
    }
    for (InetAddress address : InetAddress.getAllByName(uri.getHost())) {
      try (Socket socket = new Socket(Proxy.NO_PROXY)) {
        socket.connect(new InetSocketAddress(address, uri.getPort()));
        return true;
      } catch (SocketException absent) {
        // It may be at the name's next address.
      }
    }
    return false;
  }

  static ServerLocator open(EventLoop loop, URI uri, boolean isRankZero, BindOptions binding) {
    return switch (schemeOf(uri)) {
      case "tcp" -> new TcpServerLocator(loop, uri, isRankZero, binding);
      case "file" -> new StoreServerLocator(loop, new FileRendezvousStore(Path.of(uri)), binding);
      case "torch" ->
          new StoreServerLocator(loop, new TorchRendezvousStore(uri, loop.secret()), binding);
      default -> new StoreServerLocator(loop, provider(uri).open(uri), binding);
    };
  }

  private static RendezvousStore.Provider provider(URI uri) {
    for (RendezvousStore.Provider provider :
        ServiceLoader.load(
            RendezvousStore.Provider.class, RendezvousSchemes.class.getClassLoader())) {
      if (provider.scheme().equals(schemeOf(uri))) {
        return provider;
      }
    }
    throw new IllegalArgumentException(
        "The rendezvous %s needs the artifact io.muster:muster-%s. Add it to the class path."
            .formatted(uri, schemeOf(uri)));
  }
}
