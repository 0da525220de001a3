package io.muster.tests.hosts;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.spawn.Jvm;
import io.muster.tests.Fixtures;
import io.muster.tests.Shell;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.yaml.snakeyaml.Yaml;

/**
 * Runs the command and the variables of {@code examples/kubernetes/job.yaml}. A pod is a host of a
 * {@link Cluster}, whose address and {@code /dev/shm} outlive its container, and a container is a
 * pid namespace in which the JVM is process 1.
 */
@Tag("outside")
class KubernetesRecipeTest {
  private static final int PODS = 3;

  @TempDir Path folder;
  private Cluster cluster;
  private Map<String, Object> container;
  private Object configMap;
  private String rendezvousHost;
  private final Shell[] running = new Shell[PODS];
  private final List<Shell> all = new ArrayList<>();
  private int lastAddress = 100;

  @SuppressWarnings({"unchecked", "TypeParameterUnusedInFormals"})
  private static <T> T at(Object yaml, String... path) {
    for (String key : path) {
      yaml = ((Map<String, Object>) yaml).get(key);
    }
    return (T) yaml;
  }

  @BeforeEach
  void readTheRecipeAndMakePods() throws Exception {
    Cluster.assumePossible();
    Map<String, Object> byKind = new HashMap<>();
    new Yaml()
        .loadAll(Files.readString(Fixtures.CHECKOUT.resolve("examples/kubernetes/job.yaml")))
        .forEach(each -> byKind.put(at(each, "kind"), each));
    configMap = byKind.get("ConfigMap");
    Object job = byKind.get("Job");
    List<Map<String, Object>> containers = at(job, "spec", "template", "spec", "containers");
    container = containers.getFirst();
    Object subdomain = at(job, "spec", "template", "spec", "subdomain");
    Object service = at(byKind.get("Service"), "metadata", "name");
    Object name = at(job, "metadata", "name");
    assertThat(subdomain).isEqualTo(service);
    rendezvousHost = name + "-0." + subdomain;

    Path app = Files.createDirectories(folder.resolve("srv/app"));
    Files.createDirectory(folder.resolve("srv/checkpoints"));
    copyJarsTo(app);
    cluster = new Cluster(folder, PODS);
    for (int pod = 0; pod < PODS; pod++) {
      cluster.sh(pod, "mount --bind srv /srv");
    }
  }

  /**
   * Copies the jars that a program gets with the artifact {@code muster-state}, and those of the
   * examples.
   */
  static void copyJarsTo(Path lib) throws Exception {
    for (String jar : Shell.muster(lib.getParent(), 0, "classpath").strip().split(":", -1)) {
      if (!jar.matches(".*/(hazelcast|jcuda)[^/]*")) {
        Files.copy(Path.of(jar), lib.resolve(Path.of(jar).getFileName()));
      }
    }
    Files.copy(
        Fixtures.CHECKOUT.resolve("examples/target/muster-examples.jar"),
        lib.resolve("examples.jar"));
  }

  @AfterEach
  void endPods() {
    if (cluster != null) {
      cluster.close();
    }
  }

  private void startContainer(int pod, String... moreVariables) throws IOException {
    Map<String, String> variables =
        new HashMap<>(
            Map.of("PATH", System.getProperty("java.home") + "/bin:" + System.getenv("PATH")));
    List<Map<String, Object>> given = at(container, "env");
    for (Map<String, Object> variable : given) {
      String source = String.valueOf(variable.get("valueFrom"));
      variables.put(
          at(variable, "name"),
          source.contains("job-completion-index")
              ? "" + pod
              : source.contains("secretKeyRef")
                  ? SteadyJob.SECRET
                  : source.contains("configMapKeyRef")
                      ? at(
                          configMap,
                          "data",
                          at(variable, "valueFrom", "configMapKeyRef", "key").toString())
                      : at(variable, "value"));
    }
    List<String> command =
        new ArrayList<>(List.of("unshare", "--pid", "--fork", "--mount-proc", "env"));
    command.addAll(List.of(moreVariables));
    List<String> recipes = at(container, "command");
    command.addAll(recipes);
    running[pod] = cluster.start(pod, variables, command);
    all.add(running[pod]);
  }

  /**
   * Starts a new pod, whose address DNS learns only once the pod's process has found that it is
   * missing.
   */
  private void startPod(int pod) throws Exception {
    String address = "10.77.0." + ++lastAddress;
    cluster.sh(
        pod,
        "ip -4 address flush dev eth0; ip address add %s/24 dev eth0; mount -t tmpfs shm /dev/shm"
            .formatted(address));
    if (pod == 0) {
      cluster.setName(rendezvousHost, "");
    }
    startContainer(pod);
    if (pod == 0) {
      running[0].await(output -> output.contains("does not resolve"));
      cluster.setName(rendezvousHost, address);
    }
  }

  private void signal(int pod, String signal) throws Exception {
    running[pod].signalProgram("java", signal);
  }

  private void awaitEnd(int pod) throws Exception {
    Fixtures.eventually("the container has ended", () -> !running[pod].isAlive());
  }

  private void awaitStep(Integer... ranks) throws Exception {
    for (int rank : ranks) {
      int from = running[rank].output().length();
      running[rank].await(output -> output.substring(from).contains(" over " + List.of(ranks)));
    }
  }

  @Test
  void theJobLosesNoStep() throws Exception {
    for (int pod = PODS - 1; pod >= 0; pod--) {
      startPod(pod);
    }
    awaitStep(0, 1, 2);
    for (String signal : List.of("KILL", "TERM")) {
      for (int pod = 0; pod < PODS; pod++) {
        int gone = pod;
        signal(pod, signal);
        awaitEnd(pod);
        awaitStep(
            IntStream.range(0, PODS).filter(each -> each != gone).boxed().toArray(Integer[]::new));
        startPod(pod);
        awaitStep(0, 1, 2);
      }
    }

    for (int pod = 0; pod < PODS; pod++) {
      signal(pod, "TERM");
    }
    for (int pod = 0; pod < PODS; pod++) {
      awaitEnd(pod);
      startPod(pod);
    }
    awaitStep(0, 1, 2);

    signal(2, "TERM");
    awaitStep(0, 1);
    for (int pod = 0; pod < 2; pod++) {
      signal(pod, "TERM");
      assertThat(running[pod].finish(143)).contains("saved step");
    }
    assertEachStepWasTakenOnce();
  }

  /**
   * A step that was taken twice, as by a second group or from an old checkpoint, would be printed
   * too often.
   */
  private void assertEachStepWasTakenOnce() throws IOException {
    SortedMap<Integer, List<String>> byStep = new TreeMap<>();
    for (Shell each : all) {
      assertThat(each.output()).doesNotContain("Exception");
      for (String line : Shell.all("(?m)^step (\\d+ over .*)\n", each.output())) {
        byStep
            .computeIfAbsent(Integer.valueOf(line.split(" ", 2)[0]), _ -> new ArrayList<>())
            .add(line);
      }
    }
    assertThat(byStep)
        .hasSize(byStep.lastKey())
        .allSatisfy(
            (_, lines) ->
                assertThat(lines)
                    .containsOnly(lines.getFirst())
                    .hasSizeLessThanOrEqualTo(lines.getFirst().split(",", -1).length - 1));
  }

  /** Of the transports, only Aeron keeps its files in shared memory for as long as it runs. */
  @Test
  void aContainersRestartLeaksNoSharedMemory() throws Exception {
    String[] aeron = {
      "MUSTER_TRANSPORT=udp", "JDK_JAVA_OPTIONS=" + Jvm.OPTIONS.getFirst(), "WORLD_SIZE=2"
    };
    cluster.setName(rendezvousHost, Cluster.address(0));
    startContainer(0, aeron);
    Set<String> folders = new HashSet<>();
    for (int life = 1; life <= 2; life++) {
      startContainer(1, aeron);
      awaitStep(0, 1);
      signal(1, "KILL");
      awaitEnd(1);
      List<String> left = cluster.sh(1, "ls /dev/shm").lines().toList();
      assertThat(left).as("a folder and its lock file").hasSize(2).noneMatch(folders::contains);
      folders.addAll(left);
    }
    signal(0, "TERM");
    awaitEnd(0);
    assertThat(cluster.sh(0, "ls /dev/shm")).isEmpty();
  }
}
