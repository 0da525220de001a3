package io.muster.transport;

import java.net.InetAddress;
import org.jspecify.annotations.Nullable;

/**
 * Where the user wants this process to listen.
 *
 * @param address null for the one through which it reaches the rendezvous
 */
public record BindOptions(@Nullable InetAddress address, PortRange ports) {
  public static final BindOptions DEFAULT = new BindOptions(null, PortRange.ANY);

  /** Returns where to listen, given where this process would if the user had said nothing. */
  public ListenAddress listenAddress(ListenAddress found) {
    return address == null ? found : new ListenAddress(address, found.rendezvous());
  }
}
