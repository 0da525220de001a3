package io.muster.transport.host;

import io.muster.transport.CpuSet;
import io.muster.transport.PeerAddress;
import java.io.IOException;
import java.math.BigInteger;
import java.net.InetAddress;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/**
 * The numbers by which processes find out what they share: a kernel, files, process ids or
 * processors.
 */
public final class HostIdentity {
  /** The 32-bit number of this process's pid namespace, or zero where Linux does not tell. */
  static final long PID_NAMESPACE = pidNamespace();

  private static final String AFFINITY = "Cpus_allowed:";

  private HostIdentity() {}

  /** Returns a number that is equal for the processes of one running kernel. */
  public static long machineId(InetAddress address) {
    try {
      return hash(Files.readString(Path.of("/proc/sys/kernel/random/boot_id")));
    } catch (IOException notLinux) {
      return hash(address.isLoopbackAddress() ? "" : address.getHostAddress());
    }
  }

  /** Returns a number that is equal for processes that can open each other's shared memory. */
  public static long hostId(long machineId) {
    try {
      Map<String, Object> root = Files.readAttributes(ShmDirectory.ROOT, "unix:dev,ino");
      return hash(
          List.of(machineId, new TreeMap<>(root), System.getProperty("user.name")).toString());
    } catch (IOException | UnsupportedOperationException none) {
      return machineId;
    }
  }

  /**
   * Returns this process's pid namespace in the upper half of a number, and its pid in the lower.
   */
  public static long processId() {
    return PID_NAMESPACE << 32 | ProcessHandle.current().pid();
  }

  /** Returns the processors that this process may use. */
  public static CpuSet cpus() {
    int limit = Runtime.getRuntime().availableProcessors();
    try {
      for (String line :
          Files.readAllLines(Path.of("/proc/self/status"), StandardCharsets.ISO_8859_1)) {
        if (line.startsWith(AFFINITY)) {
          String mask = line.substring(AFFINITY.length()).replace(",", "").strip();
          // Each container sees its own cgroup as the root, so the pid namespace tells them apart.
          long cgroup = hash(PID_NAMESPACE + Files.readString(Path.of("/proc/self/cgroup")));
          return new CpuSet(new BigInteger(mask, 16), cgroup, limit);
        }
      }
    } catch (IOException notLinux) {
      // Then nothing is known of binding.
    }
    return CpuSet.ofFirst(limit);
  }

  /** Returns the pid of a process on this kernel, or zero if it is in another pid namespace. */
  public static int pidOf(PeerAddress peer) {
    return peer.process() >>> 32 == PID_NAMESPACE ? (int) peer.process() : 0;
  }

  private static long pidNamespace() {
    try {
      String name = Files.readSymbolicLink(Path.of("/proc/self/ns/pid")).toString();
      return Long.parseLong("0" + name.replaceAll("\\D", ""));
    } catch (IOException notLinux) {
      return 0;
    }
  }

  /** Returns the FNV-1a hash of a text. */
  private static long hash(String text) {
    return text.chars()
        .asLongStream()
        .reduce(0xcbf29ce484222325L, (h, c) -> (h ^ c) * 0x100000001b3L);
  }
}
