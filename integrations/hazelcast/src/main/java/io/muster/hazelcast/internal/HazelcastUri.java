package io.muster.hazelcast.internal;

import java.net.URI;
import java.net.URLDecoder;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * A parsed {@code hazelcast://member[,member..]/job[?cluster=name]}, or {@code
 * hazelcast:///job?instance=name} for an instance in this JVM.
 */
record HazelcastUri(List<String> members, String job, String cluster, @Nullable String instance) {
  /** Hazelcast's own default. */
  private static final String DEFAULT_CLUSTER = "dev";

  private static final Pattern MEMBER =
      Pattern.compile("(\\[[0-9a-fA-F:.]+]|[\\w.-]+)(?::(\\d{1,5}))?");

  static HazelcastUri parse(URI uri) {
    Map<String, String> query = new HashMap<>();
    for (String pair :
        uri.getRawQuery() == null ? new String[0] : uri.getRawQuery().split("&", -1)) {
      String[] parts = pair.split("=", 2);
      require(
          uri,
          parts.length == 2 && parts[0].matches("cluster|instance"),
          "has the unknown setting " + pair);
      query.put(parts[0], URLDecoder.decode(parts[1], StandardCharsets.UTF_8));
    }
    List<String> members = new ArrayList<>();
    for (String member :
        uri.getAuthority() == null ? new String[0] : uri.getAuthority().split(",", -1)) {
      Matcher parts = MEMBER.matcher(member.strip());
      require(uri, parts.matches(), "has the member \"" + member + "\"");
      // Without a port, a client would try three.
      int port = parts.group(2) == null ? 5701 : Integer.parseInt(parts.group(2));
      require(uri, port >= 1 && port <= 65535, "has the port " + port);
      members.add(parts.group(1) + ":" + port);
    }
    require(uri, !members.isEmpty() || query.containsKey("instance"), "names no member");
    require(uri, uri.getPath() != null && uri.getPath().length() > 1, "names no job");
    return new HazelcastUri(
        members,
        uri.getPath().substring(1),
        query.getOrDefault("cluster", DEFAULT_CLUSTER),
        query.get("instance"));
  }

  private static void require(URI uri, boolean condition, String fault) {
    if (!condition) {
      throw new IllegalArgumentException(
          "The rendezvous %s %s. Write it like hazelcast://host1:5701,host2:5701/my-job?cluster=dev."
              .formatted(uri, fault));
    }
  }
}
