package io.muster.tests.store;

import com.hazelcast.client.HazelcastClient;
import com.hazelcast.client.config.ClientConfig;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.IMap;
import io.muster.tests.Fixtures;
import io.muster.tests.Shell;
import io.muster.tests.hosts.HazelcastMember;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/**
 * The benchmarks' peer: a map with one backup, on Hazelcast members in other processes on loopback.
 */
final class HazelcastMap implements AutoCloseable {
  final IMap<String, byte[]> map;
  private final List<Shell> members = new ArrayList<>();
  private final HazelcastInstance client;

  HazelcastMap(Path folder, int count) throws Exception {
    List<String> addresses = new ArrayList<>();
    while (members.size() < count) {
      int port = Fixtures.freePort();
      addresses.add("127.0.0.1:" + port);
      members.add(
          new Shell(
              folder,
              Map.of(),
              StoreHosts.java(HazelcastMap.class, List.of(), "" + port, String.join(",", addresses))
                  .toArray(String[]::new)));
      members.getLast().await(output -> output.contains("ready"));
    }
    ClientConfig config = new ClientConfig().setProperty("hazelcast.logging.type", "none");
    config.getNetworkConfig().setAddresses(addresses).getAutoDetectionConfig().setEnabled(false);
    config.getMetricsConfig().setEnabled(false);
    client = HazelcastClient.newHazelcastClient(config);
    map = client.getMap("bench");
  }

  /** Runs a member. Usage: {@code PORT ADDRESSES}. */
  public static void main(String[] args) {
    HazelcastMember.start("127.0.0.1", Integer.parseInt(args[0]), List.of(args[1].split(",")));
    System.out.println("ready");
  }

  @Override
  public void close() {
    client.shutdown();
    members.forEach(Shell::close);
  }
}
