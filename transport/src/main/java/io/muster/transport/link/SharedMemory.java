package io.muster.transport.link;

import io.muster.transport.PeerAddress;
import io.muster.transport.wire.WireException;
import java.io.File;
import java.io.IOException;
import java.net.InetAddress;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * The host's shared memory, and the folders that ranks keep in it.
 *
 * <p>A folder is named {@code muster-<pid namespace>-<pid>-<incarnation>}, and a file has one more
 * number after that: a ring's its reader's incarnation, and a shared buffer's its id. Nothing
 * removes them when their process is killed, so survivors, the launcher and the next rank to start
 * all {@link #sweep}.
 */
public final class SharedMemory {
  private static final Path ROOT = Path.of("/dev/shm");
  private static final Pattern FOLDER =
      Pattern.compile("muster-(\\d+)-(\\d{1,10})(-[0-9a-f]{16}){1,2}");
  private static final String PID_NAMESPACE = pidNamespace();

  private SharedMemory() {}

  /** Returns why this process cannot use Aeron, with the mend, or null if it can. */
  public static @Nullable String whyAeronIsUnavailable() {
    if (!Object.class.getModule().isExported("jdk.internal.misc", SharedMemory.class.getModule())) {
      return "the JVM lacks a flag that Aeron needs. Add --add-opens=java.base/jdk.internal.misc=ALL-UNNAMED (`muster jvm-options` prints every useful flag)";
    }
    return whyUnavailable();
  }

  /** Returns why this process can share no memory, with the mend, or null if it can. */
  static @Nullable String whyUnavailable() {
    if (!Files.isDirectory(ROOT) || !Files.isWritable(ROOT)) {
      return ROOT + " is missing or read-only. Mount a tmpfs there";
    }
    return null;
  }

  /** Returns a number that is equal for the processes of one running kernel. */
  public static long machineId(InetAddress address) {
    try {
      return hash(Files.readString(Path.of("/proc/sys/kernel/random/boot_id")));
    } catch (IOException notLinux) {
      return hash(address.isLoopbackAddress() ? "" : address.getHostAddress());
    }
  }

  /** Returns a number that is equal for processes that can open each other's folders. */
  public static long hostId(long machineId) {
    try {
      Map<String, Object> root = Files.readAttributes(ROOT, "unix:dev,ino");
      return hash(
          List.of(machineId, new TreeMap<>(root), System.getProperty("user.name")).toString());
    } catch (IOException | UnsupportedOperationException none) {
      return machineId;
    }
  }

  /** Returns the bytes that are free. */
  public static long freeBytes() {
    return ROOT.toFile().getUsableSpace();
  }

  /** Returns the name of the folder for one of this process's incarnations. */
  public static String folderName(long incarnation) {
    return "muster-%s-%s-%016x"
        .formatted(PID_NAMESPACE, ProcessHandle.current().pid(), incarnation);
  }

  /** Returns how the path of every folder in this pid namespace starts, up to the pid. */
  public static String folderPrefix() {
    return ROOT.resolve("muster-" + PID_NAMESPACE + "-").toString();
  }

  /** Returns a folder's path. The name may have come from a socket. */
  public static Path folder(String name) {
    if (!FOLDER.matcher(name).matches()) {
      throw new WireException("a shared-memory folder with a name that Muster does not give");
    }
    return ROOT.resolve(name);
  }

  /**
   * Returns the status file of a process that has this one's kernel and pid namespace, else null.
   */
  public static @Nullable File statusFileOf(PeerAddress peer, PeerAddress self) {
    int pid = peer.machine() == self.machine() ? pidOf(peer) : 0;
    return pid == 0 ? null : new File("/proc/" + pid + "/status");
  }

  /** Makes a folder that only this user can enter. */
  public static Path createFolder(String name) throws IOException {
    return Files.createDirectory(
        folder(name),
        PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString("rwx------")));
  }

  static Path file(PeerAddress writer, long id) {
    return folder(writer.folder() + "-" + HexFormat.of().toHexDigits(id));
  }

  /** Returns the id of a process on this kernel, or zero if it is in another pid namespace. */
  static int pidOf(PeerAddress peer) {
    Matcher parts = FOLDER.matcher(peer.folder());
    return parts.matches() && parts.group(1).equals(PID_NAMESPACE)
        ? (int) Long.parseLong(parts.group(2))
        : 0;
  }

  /** Removes the folders of dead processes. Those of other pid namespaces cannot be judged. */
  public static void sweep() {
    String[] names = ROOT.toFile().list();
    for (String name : names == null ? new String[0] : names) {
      Matcher parts = FOLDER.matcher(name);
      if (parts.matches() && parts.group(1).equals(PID_NAMESPACE) && isDead(parts.group(2))) {
        delete(ROOT.resolve(name));
      }
    }
  }

  /** A process that is exiting, or waits to be reaped, is still listed but has no memory. */
  private static boolean isDead(String pid) {
    try {
      return Files.readString(Path.of("/proc", pid, "statm")).startsWith("0 ");
    } catch (IOException e) {
      return ProcessHandle.of(Long.parseLong(pid)).isEmpty();
    }
  }

  /**
   * Removes a tree, as far as it can: it may be another user's, or another sweeper may be at it.
   */
  public static void delete(Path path) {
    String[] children =
        Files.isDirectory(path, LinkOption.NOFOLLOW_LINKS) ? path.toFile().list() : null;
    for (String child : children == null ? new String[0] : children) {
      delete(path.resolve(child));
    }
    path.toFile().delete();
  }

  private static String pidNamespace() {
    try {
      return Files.readSymbolicLink(Path.of("/proc/self/ns/pid")).toString().replaceAll("\\D", "");
    } catch (IOException notLinux) {
      return "0";
    }
  }

  private static long hash(String text) {
    return text.chars()
        .asLongStream()
        .reduce(0xcbf29ce484222325L, (h, c) -> (h ^ c) * 0x100000001b3L);
  }
}
