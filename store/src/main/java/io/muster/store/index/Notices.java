package io.muster.store.index;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.time.Duration;
import java.util.List;

/**
 * What the leader tells a client that polls it.
 *
 * @param leader its id. A new leader does not know what clients asked the old one to watch
 * @param nodesHash changes when the list of nodes does
 * @param topics the watched topics that have happened. They are watched no longer
 */
public record Notices(long leader, long nodesHash, List<Topic> topics) {
  /** How long a topic stays watched. A client that waits for longer asks again. */
  public static final Duration WATCH_LIFETIME = Duration.ofMinutes(1);

  public Encoder encode() {
    return new Encoder().putLong(leader).putLong(nodesHash).putList(topics, Topic::encode);
  }

  static Notices decode(Decoder in) {
    return new Notices(in.getLong(), in.getLong(), in.getList(Entry.MAX_BATCH, Topic::decode));
  }
}
