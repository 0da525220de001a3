package io.muster.hazelcast.internal;

import com.hazelcast.client.HazelcastClient;
import com.hazelcast.client.config.ClientConfig;
import com.hazelcast.client.config.ClientConnectionStrategyConfig;
import com.hazelcast.config.ClassFilter;
import com.hazelcast.config.JavaSerializationFilterConfig;
import com.hazelcast.core.Hazelcast;
import com.hazelcast.core.HazelcastException;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.IMap;
import io.muster.core.RendezvousException;
import io.muster.core.internal.ExitWatch;
import io.muster.elastic.rendezvous.RendezvousStore;
import io.muster.transport.ListenAddress;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import org.jspecify.annotations.Nullable;

/** One entry of a map, which Hazelcast backs up on a second member. */
final class HazelcastRendezvousStore implements RendezvousStore {
  private static final String MAP = "muster.rendezvous";
  private static final int TIMEOUT_MS = 3000;

  private final HazelcastUri uri;
  private @Nullable HazelcastInstance instance;

  /** Null unless the instance is a client of Muster's own. */
  private @Nullable ExitWatch exitWatch;

  HazelcastRendezvousStore(HazelcastUri uri) {
    this.uri = uri;
  }

  private HazelcastInstance instance() {
    if (instance == null && uri.instance() != null) {
      instance = find(uri.instance());
    } else if (instance == null) {
      instance = HazelcastClient.newHazelcastClient(clientConfig());
      exitWatch = new ExitWatch(instance::shutdown);
    }
    return instance;
  }

  private static HazelcastInstance find(String name) {
    HazelcastInstance found = Hazelcast.getHazelcastInstanceByName(name);
    found = found != null ? found : HazelcastClient.getHazelcastClientByName(name);
    if (found == null) {
      throw new RendezvousException(
          "No Hazelcast instance named "
              + name
              + " runs in this JVM. Keep it running until the group is closed, or name the cluster's members in the URI.");
    }
    return found;
  }

  /**
   * Returns a client that calls only the cluster it is given, and fails at once while that is away.
   */
  private ClientConfig clientConfig() {
    ClientConfig config =
        new ClientConfig()
            .setInstanceName(ExitWatch.newInstanceName())
            .setClusterName(uri.cluster());
    config.getNetworkConfig().setAddresses(uri.members()).setConnectionTimeout(TIMEOUT_MS);
    config.getNetworkConfig().getAutoDetectionConfig().setEnabled(false);
    config.getMetricsConfig().setEnabled(false);
    config.setBackupAckToClientEnabled(false); // Else a first write after an async start can stall.
    config
        .getConnectionStrategyConfig()
        .setAsyncStart(true)
        .setReconnectMode(ClientConnectionStrategyConfig.ReconnectMode.ASYNC)
        .getConnectionRetryConfig()
        .setInitialBackoffMillis(100)
        .setMaxBackoffMillis(1000)
        .setClusterConnectTimeoutMillis(Long.MAX_VALUE);
    // A list of allowed classes that has no real one.
    config
        .getSerializationConfig()
        .setJavaSerializationFilterConfig(
            new JavaSerializationFilterConfig()
                .setDefaultsDisabled(true)
                .setWhitelist(new ClassFilter().addClasses("none")));
    return config
        .setProperty("hazelcast.logging.type", "none")
        .setProperty("hazelcast.client.heartbeat.interval", "" + TIMEOUT_MS / 3)
        .setProperty("hazelcast.client.heartbeat.timeout", "" + TIMEOUT_MS)
        .setProperty("hazelcast.client.invocation.timeout.seconds", "" + TIMEOUT_MS / 1000);
  }

  @Override
  public String compareAndSet(String expected, String next) throws IOException {
    try {
      IMap<String, Object> map = instance().getMap(MAP);
      Object held = map.get(uri.job());
      if (!textOf(held).equals(expected) || next.equals(expected)) {
        return textOf(held);
      }
      if (held == null) {
        map.putIfAbsent(uri.job(), bytesOf(next));
      } else if (next.isEmpty()) {
        map.remove(uri.job(), held);
      } else {
        map.replace(uri.job(), held, bytesOf(next));
      }
      return textOf(map.get(uri.job()));
    } catch (HazelcastException | IllegalStateException e) {
      throw unreachable(e);
    }
  }

  private static byte[] bytesOf(String text) {
    return text.getBytes(StandardCharsets.ISO_8859_1);
  }

  /** What is no text of Muster's counts as none, and may be replaced. */
  private static String textOf(@Nullable Object value) {
    return value instanceof byte[] bytes && bytes.length <= MAX_BYTES
        ? new String(bytes, StandardCharsets.ISO_8859_1)
        : "";
  }

  @Override
  public ListenAddress listenAddress() throws IOException {
    try {
      if (instance().getLocalEndpoint().getSocketAddress() instanceof InetSocketAddress local) {
        return new ListenAddress(local.getAddress(), local.getAddress());
      }
      throw new IOException("the client has lost its connection");
    } catch (HazelcastException | IllegalStateException e) {
      throw unreachable(e);
    }
  }

  private IOException unreachable(RuntimeException cause) {
    return new IOException(
        uri.instance() != null
            ? cause.getMessage()
            : "no member of a cluster named \"%s\" answers at %s: %s"
                .formatted(uri.cluster(), String.join(", ", uri.members()), cause.getMessage()),
        cause);
  }

  @Override
  public void close() {
    if (instance != null && exitWatch != null) {
      exitWatch.close();
      instance.shutdown();
    }
  }
}
