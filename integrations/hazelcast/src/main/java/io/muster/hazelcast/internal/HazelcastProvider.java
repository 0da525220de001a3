package io.muster.hazelcast.internal;

import io.muster.elastic.rendezvous.Noticeboard;
import java.net.URI;

/** Serves {@code hazelcast://}. */
public final class HazelcastProvider implements Noticeboard.Provider {
  @Override
  public String scheme() {
    return "hazelcast";
  }

  @Override
  public void check(URI uri) {
    var _ = HazelcastUri.parse(uri);
  }

  @Override
  public Noticeboard open(URI uri) {
    return new HazelcastBoard(HazelcastUri.parse(uri));
  }
}
