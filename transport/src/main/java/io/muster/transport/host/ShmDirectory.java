package io.muster.transport.host;

import io.muster.transport.wire.WireException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * The folders and files that ranks keep in {@code /dev/shm}.
 *
 * <p>A folder is named {@code muster-<pid namespace>-<pid>-<incarnation>}. A file has one more
 * number after that: for a ring, its reader's incarnation, and for a shared buffer, its id. Nothing
 * removes them when their process is killed, so survivors, the launcher and the next rank to start
 * all {@link #sweep}.
 */
public final class ShmDirectory {
  static final Path ROOT = Path.of("/dev/shm");
  private static final Pattern FOLDER =
      Pattern.compile("muster-(\\d+)-(\\d{1,10})(-[0-9a-f]{16}){1,2}");
  private static final String PID_NAMESPACE = Long.toString(HostIdentity.PID_NAMESPACE);

  private ShmDirectory() {}

  /** Returns why this process can share no memory and how to fix that, or null if it can. */
  public static @Nullable String whyUnavailable() {
    if (!Files.isDirectory(ROOT) || !Files.isWritable(ROOT)) {
      return ROOT + " is missing or read-only. Mount a tmpfs there";
    }
    return null;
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

  /** Makes a folder that only this user can enter. */
  public static Path createFolder(String name) throws IOException {
    return Files.createDirectory(
        folder(name),
        PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString("rwx------")));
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
}
