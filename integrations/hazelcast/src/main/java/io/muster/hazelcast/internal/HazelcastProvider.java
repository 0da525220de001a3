package io.muster.hazelcast.internal;

import io.muster.spi.RendezvousStore;
import io.muster.spi.RendezvousStoreProvider;
import java.net.URI;

/** Serves {@code hazelcast://}. */
public final class HazelcastProvider implements RendezvousStoreProvider {
  @Override
  public String scheme() {
    return "hazelcast";
  }

  @Override
  public RendezvousStore open(URI uri) {
    return new HazelcastRendezvousStore(HazelcastUri.parse(uri));
  }
}
