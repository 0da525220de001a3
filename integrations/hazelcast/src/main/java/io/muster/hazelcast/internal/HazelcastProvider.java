package io.muster.hazelcast.internal;

import io.muster.elastic.rendezvous.RendezvousStore;
import java.net.URI;

/** Serves {@code hazelcast://}. */
public final class HazelcastProvider implements RendezvousStore.Provider {
  @Override
  public String scheme() {
    return "hazelcast";
  }

  @Override
  public void check(URI uri) {
    var _ = HazelcastUri.parse(uri);
  }

  @Override
  public RendezvousStore open(URI uri) {
    return new HazelcastRendezvousStore(HazelcastUri.parse(uri));
  }
}
