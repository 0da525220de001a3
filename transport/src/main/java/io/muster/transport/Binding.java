package io.muster.transport;

import java.net.InetAddress;
import org.jspecify.annotations.Nullable;

/**
 * What the user has said about listening.
 *
 * @param address null for the one that reaches the rendezvous
 */
public record Binding(@Nullable InetAddress address, PortRange ports) {
  public static final Binding DEFAULT = new Binding(null, PortRange.ANY);

  /** Returns where to listen, given where this process would if the user had said nothing. */
  public Site site(Site found) {
    return address == null ? found : new Site(address, found.rendezvous());
  }
}
