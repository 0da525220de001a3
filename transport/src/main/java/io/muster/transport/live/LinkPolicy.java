package io.muster.transport.live;

import io.muster.transport.PeerAddress;
import io.muster.transport.link.LinkProvider;
import io.muster.transport.link.ShmBudget;
import io.muster.transport.link.aeron.IpcProvider;
import io.muster.transport.link.aeron.UdpProvider;
import io.muster.transport.link.shm.ShmProvider;
import io.muster.transport.link.tcp.TcpProvider;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.ToLongFunction;
import org.jspecify.annotations.Nullable;

/**
 * Which transports a rank uses. Each constant has the name of one of the public {@code Transport}.
 */
public enum LinkPolicy {
  /** Rings where they can be had, else TCP. */
  AUTO,
  /** Aeron IPC, or rings to a peer whose policy is {@link #AUTO}, and never TCP. */
  IPC,
  /** Aeron UDP, or TCP to a peer that has another policy. */
  UDP,
  /** TCP, within a host too. */
  TCP;

  /**
   * Returns new providers for one rank, the preferred one first. Two providers must come in the
   * same order in every list that has both, or the ends of a link could choose differently.
   */
  List<LinkProvider> newProviders() {
    return switch (this) {
      case AUTO -> List.of(new ShmProvider());
      case IPC -> List.of(new IpcProvider(), new ShmProvider());
      case UDP -> List.of(new UdpProvider());
      case TCP -> List.of(new TcpProvider());
    };
  }

  /**
   * Returns why this process cannot connect with the policy and how to fix that, or null if it can.
   */
  public @Nullable String whyUnavailable() {
    return newProviders().getFirst().whyUnavailable();
  }

  /** Returns the shared memory that a rank must keep free for its links. */
  ToLongFunction<ShmBudget> sharedBytesForAllLinks() {
    return newProviders().getFirst()::sharedBytesForAllLinks;
  }

  /** Returns the {@link PeerAddress#transports} of a rank that has this policy. */
  Map<String, String> advertise(long incarnation) {
    Map<String, String> addresses = new TreeMap<>();
    for (LinkProvider provider : newProviders()) {
      String address = provider.advertise(incarnation);
      if (address != null) {
        addresses.put(provider.name(), address);
      }
    }
    return addresses;
  }
}
