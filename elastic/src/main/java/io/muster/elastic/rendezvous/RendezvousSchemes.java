package io.muster.elastic.rendezvous;

import io.muster.spi.RendezvousStore;
import io.muster.spi.RendezvousStoreProvider;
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
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import java.util.ServiceLoader;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * The kinds of rendezvous, by the schemes of their URIs. {@code tcp}, {@code file} and {@code
 * torch} are built in, so that they cost no search at start-up. Any other needs a {@link
 * RendezvousStoreProvider}.
 */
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
          case "tcp", "torch" -> HostAndPort.of(uri).isValid();
          default -> {
            var _ = openProvided(uri, RendezvousStore::close);
            yield true;
          }
        };
    if (!valid) {
      throw new IllegalArgumentException(unknown(uri));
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
      return !new FileRendezvousStore(Path.of(uri)).compareAndSet("", "").isEmpty();
    }
    HostAndPort server = HostAndPort.of(uri);
    for (InetAddress address : InetAddress.getAllByName(server.host())) {
      try (Socket socket = new Socket(Proxy.NO_PROXY)) {
        socket.connect(new InetSocketAddress(address, server.port()));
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
      default -> new StoreServerLocator(loop, openProvided(uri, _ -> {}), binding);
    };
  }

  /**
   * Opens a provider's store, and applies an action to it. Whatever fails, the URI cannot be used,
   * so every failure becomes an {@link IllegalArgumentException}.
   */
  private static RendezvousStore openProvided(URI uri, Consumer<RendezvousStore> action) {
    List<RendezvousStoreProvider> found;
    try {
      found = providers(uri, RendezvousSchemes.class.getClassLoader());
      if (found.isEmpty()) {
        found = providers(uri, Thread.currentThread().getContextClassLoader());
      }
      if (found.size() == 1) {
        RendezvousStore store = found.getFirst().open(uri);
        action.accept(Objects.requireNonNull(store, "open(uri) returned null"));
        return store;
      }
    } catch (IllegalArgumentException forTheUser) {
      throw forTheUser;
    } catch (Throwable e) {
      throw new IllegalArgumentException(
          "Cannot use the rendezvous %s: a RendezvousStoreProvider failed (%s). Check its jar and that jar's dependencies."
              .formatted(uri, e.getCause() == null ? e : e + ", because of " + e.getCause()),
          e);
    }
    throw new IllegalArgumentException(
        found.isEmpty()
            ? unknown(uri)
            : "The rendezvous %s has several providers: %s. Remove all but one."
                .formatted(uri, found.stream().map(each -> each.getClass().getName()).toList()));
  }

  private static List<RendezvousStoreProvider> providers(URI uri, @Nullable ClassLoader loader) {
    return ServiceLoader.load(RendezvousStoreProvider.class, loader).stream()
        .map(ServiceLoader.Provider::get)
        .filter(provider -> schemeOf(uri).equalsIgnoreCase(provider.scheme()))
        .toList();
  }

  private static String unknown(URI uri) {
    String fault =
        schemeOf(uri).equals("hazelcast")
            ? "needs the artifact io.muster:muster-hazelcast. Add it to the class path."
            : "is none of tcp://host:port, with a port from 1 to 65535, file:///absolute/path and"
                + " hazelcast://host:port/job. Any other scheme needs the jar of its"
                + " RendezvousStoreProvider on the class path (for the command muster, give -cp),"
                + " where the jar must name it in META-INF/services, or on the module path.";
    return "The rendezvous " + uri + " " + fault;
  }
}
