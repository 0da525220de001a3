package io.muster.hazelcast;

import com.hazelcast.core.HazelcastInstance;
import java.net.URI;
import java.net.URLEncoder;
import java.nio.charset.StandardCharsets;

/**
 * Lets ranks meet through a {@link HazelcastInstance} that the program already has. Without one,
 * the URI {@code hazelcast://host:port/job} is enough.
 *
 * {@snippet :
 * GroupOptions options =
 *     GroupOptions.builder()
 *         .rendezvous(HazelcastRendezvous.on(hazelcast, "job-17"))
 *         .rank(rank)
 *         .size(size)
 *         .build();
 * }
 */
public final class HazelcastRendezvous {
  private HazelcastRendezvous() {}

  /**
   * Returns the rendezvous of a job on a running member or client, which Muster never shuts down.
   * The URI is good only in this JVM.
   */
  public static URI on(HazelcastInstance instance, String job) {
    return URI.create(
        "hazelcast:///%s?instance=%s".formatted(encode(job), encode(instance.getName())));
  }

  private static String encode(String text) {
    return URLEncoder.encode(text, StandardCharsets.UTF_8).replace("+", "%20");
  }
}
