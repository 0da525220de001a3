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
import io.muster.spi.RendezvousStore;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import org.jspecify.annotations.Nullable;

/**
 * The store of {@code hazelcast://}: one entry of a map, which Hazelcast backs up on a second
 * member.
 */
final class HazelcastRendezvousStore implements RendezvousStore {
  private static final String MAP = "muster.rendezvous";
  private static final int TIMEOUT_MS = 3000;

  private final HazelcastUri uri;

  /** Null until the first call. */
  private @Nullable HazelcastInstance instance;

  /**
   * Shuts the client down when the program ends. It is null unless Muster has started the client.
   */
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
              + " runs in this JVM. Keep it running until the group is closed, or name the"
              + " cluster's members in the URI.");
    }
    return found;
  }

  /**
   * Returns a client that calls only the cluster it is given, and fails at once while that is down.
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
    // Allow no class to be deserialized. The list of allowed ones names none that exists.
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

  /** A value that Muster cannot have written counts as the empty text, and may be replaced. */
  private static String textOf(@Nullable Object value) {
    return value instanceof byte[] bytes && bytes.length <= MAX_BYTES
        ? new String(bytes, StandardCharsets.ISO_8859_1)
        : "";
  }

  @Override
  public InetAddress localAddress() throws IOException {
    try {
      if (instance().getLocalEndpoint().getSocketAddress() instanceof InetSocketAddress local) {
        return local.getAddress();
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
