package io.muster.tests.hosts;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.muster.tests.Fixtures;
import io.muster.tests.Shell;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;

/**
 * Hosts on a bridge. Each has its own network, process ids, name, /etc/hosts and /dev/shm, and the
 * bridge has a namespace too, so no packet can leave. All end with this process.
 */
public final class Cluster implements AutoCloseable {
  private static final String UNSHARE =
      "unshare --net --mount --uts --pid --fork --kill-child --mount-proc";

  private final Path folder;
  private final List<Process> namespaces = new ArrayList<>();
  private final List<Shell> started = new ArrayList<>();
  private final int bridge;

  public Cluster(Path folder, int hosts) throws Exception {
    this.folder = folder;
    bridge = hosts;
    for (int i = 0; i <= hosts; i++) {
      // The shell is the namespace's first process, and ends when its input does.
      Process first =
          new ProcessBuilder("sh", "-c", "exec " + UNSHARE + " sh -c 'echo; read _'")
              .redirectErrorStream(true)
              .start();
      namespaces.add(first);
      assertThat(first.inputReader().readLine()).isEmpty();
    }
    sh(bridge, "ip link add br0 up type bridge mcast_snooping 0");
    for (int host = 0; host < hosts; host++) {
      plugIn(host);
    }
  }

  /** Skips a test that cannot make hosts. CI, when it is root, must be able to. */
  public static void assumePossible() throws Exception {
    boolean possible =
        new ProcessBuilder(
                    "sh",
                    "-c",
                    "command -v ip && command -v nft && command -v tcpdump && command -v vde_switch && "
                        + UNSHARE
                        + " true")
                .start()
                .waitFor()
            == 0;
    assumeTrue(
        possible || (Fixtures.isCi() && System.getProperty("user.name").equals("root")),
        "needs root, iproute2, nftables, tcpdump, vde-switch and vde-wirefilter");
  }

  public static String address(int host) {
    return "10.77.0." + (host + 1);
  }

  static String address6(int host) {
    return "fd77::" + (host + 1);
  }

  private void plugIn(int host) throws Exception {
    StringBuilder names = new StringBuilder("127.0.0.1 localhost\n");
    for (int each = 0; each < bridge; each++) {
      // As on Debian, a host's own name is loopback to itself.
      names
          .append(each == host ? "127.0.1.1" : address(each))
          .append(" host")
          .append(each)
          .append('\n');
    }
    Path hostsFile = Files.writeString(folder.resolve("hosts" + host), names);
    String makePair =
        "ip link add port%d netns %d type veth peer name eth0 netns %d"
            .formatted(host, pid(bridge), pid(host));
    assertThat(new ProcessBuilder("sh", "-c", makePair).start().waitFor()).isZero();
    sh(bridge, "ip link set port%d master br0 up".formatted(host));
    sh(
        host,
        """
        hostname host%d; mount --bind %s /etc/hosts; mount -t tmpfs shm /dev/shm; mount -t tmpfs run /run
        ip link set lo up
        ip link add decoy0 up type bridge; ip address add 10.66.%d.1/24 dev decoy0
        ip address add %s/24 dev eth0; ip address add %s/64 dev eth0 nodad
        ip link set eth0 up
        """
            .formatted(host, hostsFile, host, address(host), address6(host)));
  }

  /** Gives a name its address on every host, or takes the name away if the address is empty. */
  void setName(String name, String address) throws IOException {
    for (int host = 0; host < bridge; host++) {
      Path file = folder.resolve("hosts" + host);
      String others = Files.readString(file).replaceAll(".* " + Pattern.quote(name) + "\n", "");
      Files.writeString(file, address.isEmpty() ? others : others + address + " " + name + "\n");
    }
  }

  private long pid(int host) {
    return namespaces.get(host).children().findAny().orElseThrow().pid();
  }

  /** Starts a command on a host. */
  public Shell start(int host, Map<String, String> environment, List<String> command)
      throws IOException {
    List<String> all =
        new ArrayList<>(
            List.of("nsenter", "-t", "" + pid(host), "-n", "-m", "-u", "-p", "--wd=" + folder));
    all.addAll(command);
    started.add(new Shell(folder, environment, all.toArray(String[]::new)));
    return started.getLast();
  }

  /** Runs a script on a host, and returns its output. */
  public String sh(int host, String script) throws Exception {
    return start(host, Map.of(), List.of("sh", "-ec", script)).finish(0);
  }

  /** Replaces a host's rules for incoming packets. */
  public void filter(int host, String... rules) throws Exception {
    sh(
        host,
        "nft 'flush ruleset; table inet muster { chain in { type filter hook input priority 0; iif lo accept; %s; }; }'"
            .formatted(String.join("; ", rules)));
  }

  /** Has every host lose a share of its packets, none of which is larger than the MTU. */
  void lose(int percent) throws Exception {
    for (int host = 0; host < bridge; host++) {
      sh(host, "ip link set eth0 gso_max_segs 1");
      filter(host, "numgen random mod 100 < %d counter drop".formatted(percent));
    }
  }

  /** Limits the rate to each host, with a queue of 10 ms at the bridge that drops what is more. */
  void limitRate(int megabits) throws Exception {
    for (int host = 0; host < bridge; host++) {
      sh(host, "ip link set eth0 gso_max_segs 1");
      sh(
          bridge,
          "tc qdisc add dev port%d root tbf rate %dmbit burst 32k latency 10ms"
              .formatted(host, megabits));
    }
  }

  long packetsLostBy(int host) throws Exception {
    return Long.parseLong(Shell.all("packets (\\d+)", sh(host, "nft list ruleset")).getFirst());
  }

  /** Delays a host's packets each way, in user space: not every kernel has netem. */
  void delay(int host, int milliseconds) throws Exception {
    sh(
        bridge,
        """
        for tap in near far; do ip tuntap add $tap mode tap; ip link set $tap up; done
        vde_switch --daemon --hub --tap near --sock "$PWD/hub"
        setsid -f sh -c 'sleep infinity | wirefilter -v "$PWD/hub":tap://far -d %d' </dev/null
        until ip link show far | grep -q LOWER_UP; do sleep 0.01; done
        ip link add br1 up type bridge mcast_snooping 0
        ip link set near master br1; ip link set far master br0; ip link set port%d master br1
        """
            .formatted(milliseconds, host));
  }

  /** Ends loss, delay and partitions. */
  public void heal() throws Exception {
    for (int host = 0; host < bridge; host++) {
      sh(host, "nft flush ruleset; ip link set eth0 gso_max_segs 65535");
      sh(bridge, "ip link set port%d master br0".formatted(host));
    }
  }

  /** Cuts a host off. Its interface stays up, so nobody is told. */
  public void isolate(int host) throws Exception {
    sh(bridge, "ip link set port%d nomaster".formatted(host));
  }

  /** Ends a host as a power cut would: no connection is closed or refused. */
  void kill(int host) throws Exception {
    isolate(host);
    end(namespaces.get(host));
  }

  private static void end(Process namespace) {
    namespace.children().forEach(ProcessHandle::destroyForcibly);
    namespace.onExit().join();
  }

  @Override
  public void close() {
    namespaces.forEach(Cluster::end);
    started.forEach(Shell::close);
  }
}
