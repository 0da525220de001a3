package io.muster.tests.hosts;

import com.hazelcast.config.Config;
import com.hazelcast.core.Hazelcast;
import com.hazelcast.core.HazelcastInstance;
import java.util.List;

/** A Hazelcast member that binds one address and calls only those it is given. */
public final class HazelcastMember {
  private HazelcastMember() {}

  /** Takes its own address, then every member's. Says when all have come and have their backups. */
  public static void main(String[] args) throws InterruptedException {
    List<String> members = List.of(args).subList(1, args.length);
    HazelcastInstance member = start(args[0], 5701, members);
    while (member.getCluster().getMembers().size() < members.size()
        || !member.getPartitionService().isClusterSafe()) {
      Thread.sleep(50);
    }
    System.out.println("ready");
  }

  public static HazelcastInstance start(String address, int port, List<String> members) {
    Config config =
        new Config()
            .setProperty("hazelcast.phone.home.enabled", "false")
            .setProperty("hazelcast.socket.bind.any", "false")
            .setProperty("hazelcast.shutdownhook.enabled", "false")
            .setProperty("hazelcast.logging.type", "none")
            .setProperty("hazelcast.wait.seconds.before.join", "0")
            .setProperty("hazelcast.heartbeat.interval.seconds", "1")
            .setProperty("hazelcast.max.no.heartbeat.seconds", "6");
    config
        .getNetworkConfig()
        .setPort(port)
        .setPortAutoIncrement(false)
        .getInterfaces()
        .setEnabled(true)
        .addInterface(address);
    config.getNetworkConfig().getJoin().getAutoDetectionConfig().setEnabled(false);
    config.getNetworkConfig().getJoin().getMulticastConfig().setEnabled(false);
    config.getNetworkConfig().getJoin().getTcpIpConfig().setEnabled(true).setMembers(members);
    return Hazelcast.newHazelcastInstance(config);
  }
}
