package io.muster.store.index;

import com.hazelcast.client.HazelcastClient;
import com.hazelcast.client.config.ClientConfig;
import com.hazelcast.client.config.ClientConnectionStrategyConfig;
import com.hazelcast.config.ClassFilter;
import com.hazelcast.config.Config;
import com.hazelcast.config.JavaSerializationFilterConfig;
import com.hazelcast.config.JoinConfig;
import com.hazelcast.config.MergePolicyConfig;
import com.hazelcast.config.SerializationConfig;
import com.hazelcast.core.Hazelcast;
import com.hazelcast.core.HazelcastException;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.IMap;
import com.hazelcast.spi.merge.DiscardMergePolicy;
import io.muster.core.MusterException;
import io.muster.core.internal.ExitWatch;
import io.muster.transport.Addresses;
import io.muster.transport.link.Sockets;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** This process's Hazelcast member or client. It calls only the addresses that it is given. */
public final class HazelcastSession implements AutoCloseable {
  /** How long a node may be silent, in Hazelcast or on its data port, before it counts as lost. */
  public static final Duration FAILURE_TIMEOUT = Duration.ofSeconds(10);

  private static final String CLUSTER = "muster-store";
  private static final int CONNECT_TIMEOUT_MS = 3000;

  /**
   * The logger on which Hazelcast, before reading its settings, asks for JVM flags. Those flags
   * serve features that are off here, so the warning is filtered out. The field keeps the logger,
   * and so its filter, from being collected.
   */
  private static final java.util.logging.Logger START_UP_LOGGER =
      java.util.logging.Logger.getLogger("com.hazelcast.instance.impl.HazelcastInstanceFactory");

  private final HazelcastInstance instance;
  private final boolean member;
  private final String addresses;
  private final ExitWatch exitWatch;

  private HazelcastSession(HazelcastInstance instance, boolean member, String addresses) {
    this.instance = instance;
    this.member = member;
    this.addresses = addresses;
    exitWatch = new ExitWatch(instance::shutdown);
  }

  /** Starts a member, which joins those at the addresses that answer, or else founds a store. */
  public static HazelcastSession member(InetAddress address, int port, List<String> others) {
    int free = freePort(address, port);
    String host = Addresses.literal(address);
    String own = Sockets.format(host, free);
    Config config = new Config(ExitWatch.newInstanceName()).setClusterName(CLUSTER);
    Map.ofEntries(
            Map.entry("phone.home.enabled", "false"),
            Map.entry("socket.bind.any", "false"),
            Map.entry("shutdownhook.enabled", "false"),
            Map.entry("logging.type", "none"),
            Map.entry("health.monitoring.level", "OFF"),
            Map.entry("local.localAddress", host),
            Map.entry("partition.count", "31"),
            Map.entry("wait.seconds.before.join", "0"),
            Map.entry("heartbeat.interval.seconds", "1"),
            Map.entry("max.no.heartbeat.seconds", "" + FAILURE_TIMEOUT.toSeconds()),
            Map.entry("merge.first.run.delay.seconds", "5"),
            Map.entry("merge.next.run.delay.seconds", "5"),
            Map.entry("graceful.shutdown.max.wait", "30"))
        .forEach((name, value) -> config.setProperty("hazelcast." + name, value));
    config.getMetricsConfig().setEnabled(false);
    restrictJavaSerialization(config.getSerializationConfig(), hazelcastsOwnExceptions());
    // When a network partition heals, the smaller side's entries are discarded. They refer to
    // blocks that the larger side has long since reused.
    config
        .getMapConfig("muster.*")
        .setBackupCount(1)
        .setStatisticsEnabled(false)
        .setMergePolicyConfig(
            new MergePolicyConfig().setPolicy(DiscardMergePolicy.class.getName()));
    JoinConfig join = config.getNetworkConfig().setPort(free).setPortAutoIncrement(false).getJoin();
    join.getAutoDetectionConfig().setEnabled(false);
    join.getMulticastConfig().setEnabled(false);
    join.getTcpIpConfig()
        .setEnabled(true)
        .setConnectionTimeoutSeconds(3)
        .setMembers(Stream.concat(Stream.of(own), others.stream()).distinct().toList());
    START_UP_LOGGER.setFilter(
        line -> !String.valueOf(line.getMessage()).contains("Java modular environment"));
    try {
      return new HazelcastSession(Hazelcast.newHazelcastInstance(config), true, own);
    } catch (HazelcastException | IllegalStateException e) {
      throw new MusterException(
          "The store's node at " + own + " did not start: " + e.getMessage(), e);
    }
  }

  /** Checks that a port is free and returns it. Given zero, it picks a free port. */
  private static int freePort(InetAddress address, int port) {
    try (ServerSocket socket = new ServerSocket(port, 1, address)) {
      return socket.getLocalPort();
    } catch (IOException e) {
      throw new MusterException(
          "Cannot listen on %s (%s). Choose a free port, and an address of this host."
              .formatted(Sockets.format(Addresses.literal(address), port), e.getMessage()),
          e);
    }
  }

  /** Starts a client, which connects in the background, and again whenever it must. */
  public static HazelcastSession client(List<String> members) {
    ClientConfig config =
        new ClientConfig().setInstanceName(ExitWatch.newInstanceName()).setClusterName(CLUSTER);
    config
        .getNetworkConfig()
        .setAddresses(members)
        .setConnectionTimeout(CONNECT_TIMEOUT_MS)
        .getAutoDetectionConfig()
        .setEnabled(false);
    config.getMetricsConfig().setEnabled(false);
    // A client that starts asynchronously registers for backup acknowledgements too late, and its
    // first write would stall for 5 s.
    config.setBackupAckToClientEnabled(false);
    restrictJavaSerialization(
        config.getSerializationConfig(), new ClassFilter().addClasses("none"));
    config
        .getConnectionStrategyConfig()
        .setAsyncStart(true)
        .setReconnectMode(ClientConnectionStrategyConfig.ReconnectMode.ASYNC)
        .getConnectionRetryConfig()
        .setInitialBackoffMillis(100)
        .setMaxBackoffMillis(1000)
        .setClusterConnectTimeoutMillis(Long.MAX_VALUE);
    config
        .setProperty("hazelcast.logging.type", "none")
        .setProperty("hazelcast.client.heartbeat.interval", "1000")
        .setProperty("hazelcast.client.heartbeat.timeout", "" + FAILURE_TIMEOUT.toMillis())
        .setProperty("hazelcast.client.invocation.retry.pause.millis", "100")
        .setProperty("hazelcast.client.invocation.timeout.seconds", "2");
    return new HazelcastSession(
        HazelcastClient.newHazelcastClient(config), false, String.join(", ", members));
  }

  private static void restrictJavaSerialization(SerializationConfig config, ClassFilter allowed) {
    config.setJavaSerializationFilterConfig(
        new JavaSerializationFilterConfig().setDefaultsDisabled(true).setWhitelist(allowed));
  }

  /**
   * Returns the classes that a member may deserialize. Members send each other exceptions by Java
   * serialization, and a call whose answer is filtered out never ends.
   */
  private static ClassFilter hazelcastsOwnExceptions() {
    return new ClassFilter()
        .addPrefixes("com.hazelcast.", "[Ljava.lang.", "java.util.Collections$")
        .addPackages("java.lang", "java.io", "java.nio.channels", "java.util.concurrent")
        .addClasses(
            "java.util.ArrayList",
            "java.util.UUID",
            "java.net.SocketException",
            "java.net.ConnectException");
  }

  /** Returns a map with one backup. */
  public <K> IMap<K, byte[]> map(String name) {
    return instance.getMap("muster." + name);
  }

  /** Returns a member's own address, or those that a client was given. */
  public String addresses() {
    return addresses;
  }

  /** Returns the address from which a client reaches the cluster, or throws while it does not. */
  InetAddress localAddress() {
    if (instance.getLocalEndpoint().getSocketAddress() instanceof InetSocketAddress local) {
      return local.getAddress();
    }
    throw new IllegalStateException("The client is not connected.");
  }

  /** Returns this process's name among the members, or nothing if it is a client. */
  public String memberName() {
    return member ? instance.getLocalEndpoint().getUuid().toString() : "";
  }

  /** Returns the names of the members, the oldest first. */
  public List<String> memberNames() {
    return instance.getCluster().getMembers().stream()
        .map(each -> each.getUuid().toString())
        .toList();
  }

  @Override
  public void close() {
    exitWatch.close();
    instance.shutdown();
  }
}
