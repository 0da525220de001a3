package io.muster.spi;

import java.net.URI;

/**
 * Serves the rendezvous URIs of one scheme.
 *
 * <p>Muster finds providers with {@link java.util.ServiceLoader}, through its own class loader and,
 * if that has none for the scheme, through the calling thread's context class loader. A provider
 * needs a public constructor without arguments. Name its class in {@code
 * META-INF/services/io.muster.spi.RendezvousStoreProvider}, or in a module's {@code provides}
 * clause. Two providers for one scheme are an error.
 */
public interface RendezvousStoreProvider {
  /**
   * Returns the scheme, such as {@code "etcd"}. Case is ignored. The schemes {@code tcp}, {@code
   * file} and {@code torch} are Muster's own, and no provider is asked for them.
   */
  String scheme();

  /**
   * Returns the store that a URI names. Different jobs' URIs must name different texts.
   *
   * <p>It must not connect yet; leave that to the store's first call. The store may be down when a
   * rank starts, and Muster also opens and closes one just to check a URI.
   *
   * @throws IllegalArgumentException if the URI is malformed, with a message for the user
   */
  RendezvousStore open(URI uri);
}
