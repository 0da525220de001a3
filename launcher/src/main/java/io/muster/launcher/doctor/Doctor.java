package io.muster.launcher.doctor;

import io.muster.GroupOptions;
import io.muster.core.MusterException;
import io.muster.core.RendezvousException;
import io.muster.core.internal.Ranks;
import io.muster.core.memory.NativeLibrary;
import io.muster.gpu.CudaTensors;
import io.muster.spawn.Jvm;
import io.muster.transport.Addresses;
import io.muster.transport.host.ShmDirectory;
import io.muster.transport.link.shm.ShmProvider;
import io.muster.transport.wire.Secret;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.net.SocketException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Checks whether this host can run ranks. */
public record Doctor(Map<String, String> environment, int ranks) {
  private static final Pattern VERSION = Pattern.compile("version \"(?:1\\.)?(\\d+)");

  /** Values that go with any valid value of the others. Nothing connects to this address. */
  private static final Map<String, String> LAUNCHER_STAND_INS =
      Map.of(
          "RANK",
          "0",
          "WORLD_SIZE",
          "" + Ranks.MAX_SIZE,
          "MASTER_ADDR",
          "localhost",
          "MASTER_PORT",
          "1");

  /** Runs every check. */
  public List<Finding> examine() throws IOException, InterruptedException {
    String probe =
        outputOf(Jvm.command(List.of(), Jvm.classPath(), JvmProbe.class.getName(), List.of()));
    return List.of(
        java(),
        flags(probe),
        kernels(probe),
        sharedMemory(),
        cores(),
        variables(),
        addresses(),
        gpu());
  }

  /** Returns the end of a command's output, or what kept it from giving any. */
  private static String outputOf(List<String> command) throws InterruptedException {
    try {
      Process process = new ProcessBuilder(command).redirectErrorStream(true).start();
      if (!process.waitFor(Duration.ofSeconds(20))) {
        process.destroyForcibly();
        return "it did not end";
      }
      return new String(process.getInputStream().readAllBytes(), StandardCharsets.UTF_8).strip();
    } catch (IOException e) {
      return String.valueOf(e.getMessage());
    }
  }

  private Finding java() throws InterruptedException {
    String home = System.getProperty("java.home");
    String fact = "Muster runs on " + Runtime.version() + " in " + home;
    Matcher onPath = VERSION.matcher(outputOf(List.of("java", "-version")));
    boolean found = onPath.find();
    if (found && Integer.parseInt(onPath.group(1)) >= 25) {
      return Finding.ok("Java", fact);
    }
    String other = found ? "version " + onPath.group(1) : "missing";
    return Finding.warn(
        "Java",
        fact + ", but `java` on the PATH is " + other,
        "to start ranks without `muster run`, put %s/bin first on the PATH".formatted(home));
  }

  private static Finding flags(String probe) {
    String options = String.join(" ", Jvm.OPTIONS);
    if (probe.endsWith(JvmProbe.AERON_WORKS)) {
      String modular = String.join(" ", Jvm.MODULE_PATH_OPTIONS);
      return Finding.ok(
          "flags",
          JvmProbe.AERON_WORKS + " with " + options + "; on the module path use " + modular);
    }
    return Finding.warn(
        "flags",
        "with " + options + ": " + probe.lines().reduce("", (_, last) -> last),
        "use a full JDK 25, and check JDK_JAVA_OPTIONS and JAVA_TOOL_OPTIONS");
  }

  private static Finding kernels(String probe) {
    String fact =
        lineAfter(JvmProbe.KERNELS, probe)
            .orElse("unknown, because a JVM with the launcher's flags did not start");
    return fact.startsWith(NativeLibrary.IN_USE)
        ? Finding.ok("kernels", fact)
        : Finding.warn(
            "kernels", fact, lineAfter(JvmProbe.KERNELS_FIX, probe).orElse("fix the flags first"));
  }

  private static Optional<String> lineAfter(String prefix, String text) {
    return text.lines()
        .filter(line -> line.startsWith(prefix))
        .map(line -> line.substring(prefix.length()))
        .findFirst();
  }

  private Finding sharedMemory() {
    long free = ShmDirectory.freeBytes();
    long needed = ShmProvider.bytesFor(ranks);
    String fact =
        "/dev/shm has %d MiB free, and %d ranks need %d MiB"
            .formatted(free >> 20, ranks, Math.ceilDiv(needed, 1 << 20));
    return free >= needed
        ? Finding.ok("shared memory", fact)
        : Finding.warn(
            "shared memory",
            fact + ", so they would use TCP",
            "enlarge /dev/shm: `docker run --shm-size`, or `mount -o remount,size=.. /dev/shm`");
  }

  private Finding cores() {
    int cores = Runtime.getRuntime().availableProcessors();
    String fact = cores + " for " + ranks + " ranks";
    return cores >= ranks
        ? Finding.ok("cores", fact)
        : Finding.warn(
            "cores",
            fact + ", so small operations wait for the scheduler",
            "for speed, run at most one rank to a core");
  }

  /**
   * Reads the variables as a rank would. Those that a launcher sets get stand-ins if they are
   * missing, so that any error is about a malformed value.
   */
  Finding variables() {
    Map<String, String> complete = new HashMap<>(environment);
    LAUNCHER_STAND_INS.forEach(
        (name, standIn) ->
            complete.merge(name, standIn, (own, _) -> own.isBlank() ? standIn : own));
    try {
      GroupOptions.fromEnvironment(complete);
    } catch (IllegalArgumentException e) {
      return Finding.fail("variables", String.valueOf(e.getMessage()), "correct or unset it");
    }
    List<String> names =
        environment.keySet().stream().filter(name -> name.startsWith("MUSTER_")).sorted().toList();
    return Finding.ok(
        "variables",
        names.isEmpty() ? "no MUSTER_ variable is set" : "valid: " + String.join(", ", names));
  }

  private Finding addresses() throws SocketException {
    String bind = environment.getOrDefault("MUSTER_BIND_ADDRESS", "").strip();
    String known = "this host's outward addresses: " + Addresses.describeOutward();
    try {
      InetAddress address =
          bind.isEmpty() ? InetAddress.getLoopbackAddress() : Addresses.named(bind);
      try (ServerSocket server = new ServerSocket(0, 1, address);
          Socket client = new Socket()) {
        Secret.from(environment).checkMayUse(address);
        client.connect(server.getLocalSocketAddress(), 2000);
      }
      return Finding.ok(
          "addresses",
          "ranks can listen and connect on " + Addresses.literal(address) + "; " + known);
    } catch (RendezvousException e) {
      return Finding.fail(
          "addresses", bind + " is beyond loopback, and there is no secret", "set MUSTER_SECRET");
    } catch (IOException | IllegalArgumentException e) {
      return Finding.fail(
          "addresses",
          "ranks cannot listen and connect on %s (%s); %s"
              .formatted(bind.isEmpty() ? "loopback" : bind, e.getMessage(), known),
          bind.isEmpty()
              ? "bring loopback up (`ip link set lo up`), and let the firewall pass it"
              : "set MUSTER_BIND_ADDRESS to an address of this host, or unset it");
    }
  }

  private Finding gpu() {
    try {
      String first = CudaTensors.deviceName(0);
      return Finding.ok("GPU", CudaTensors.deviceCount() + " found, and GPU 0 is " + first);
    } catch (MusterException e) {
      return Files.exists(Path.of("/dev/nvidiactl"))
          ? Finding.warn(
              "GPU",
              "NVIDIA's kernel module is loaded, but only host tensors work",
              String.valueOf(e.getMessage()))
          : Finding.ok("GPU", "none, and host tensors need none");
    }
  }
}
