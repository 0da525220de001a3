package io.muster.transport.host;

import io.muster.core.internal.Log;
import io.muster.transport.wire.WireException;
import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.channels.OverlappingFileLockException;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.nio.file.attribute.BasicFileAttributes;
import java.nio.file.attribute.FileAttribute;
import java.nio.file.attribute.PosixFilePermissions;
import java.time.Instant;
import java.util.HexFormat;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * The folders and files that ranks keep in {@code /dev/shm}.
 *
 * <p>A folder is named {@code muster-<pid namespace>-<pid>-<start time>-<incarnation>}. A file has
 * one more number after that: for a ring, its reader's incarnation, and for a shared heap, its
 * owner's. Nothing removes them when their process is killed, so survivors, the launcher and the
 * next rank to start all {@link #sweep}.
 *
 * <p>Beside each is a <em>lock file</em>, which its owner makes first, keeps locked, and deletes
 * last. The kernel frees a dead process's locks, so a sweeper can tell in whichever container it
 * ran. Ids cannot tell that: a restarted container may have the same pid namespace and pid again.
 */
@SuppressWarnings("ThreadPriorityCheck") // The yield is only for speed.
public final class ShmDirectory {
  static final Path ROOT = Path.of("/dev/shm");
  private static final String LOCK_SUFFIX = ".lock";

  private static final Pattern FOLDER =
      Pattern.compile("muster(-\\d{1,10}){2}-[0-9a-f]{1,16}(-[0-9a-f]{16}){1,2}");

  /** How this process's names start. */
  private static final String OWN_PREFIX =
      "muster-%s-%s-%x-"
          .formatted(
              HostIdentity.PID_NAMESPACE,
              ProcessHandle.current().pid(),
              ProcessHandle.current().info().startInstant().orElse(Instant.EPOCH).toEpochMilli());

  /** The open lock file of each path that this process has claimed. */
  private static final Map<Path, FileChannel> CLAIMS = new ConcurrentHashMap<>();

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
    return OWN_PREFIX + HexFormat.of().toHexDigits(incarnation);
  }

  /** Returns how the path of every folder in this pid namespace starts, up to the pid. */
  public static String folderPrefix() {
    return ROOT.resolve("muster-" + HostIdentity.PID_NAMESPACE + "-").toString();
  }

  /** Returns a folder's path. The name may have come from a socket. */
  public static Path folder(String name) {
    if (!FOLDER.matcher(name).matches()) {
      throw new WireException("a shared-memory folder with a name that Muster does not give");
    }
    return ROOT.resolve(name);
  }

  /** Returns whether this system has the folder at all, which macOS and Windows do not. */
  public static boolean exists() {
    return Files.exists(ROOT);
  }

  /**
   * Makes a folder that only this user can enter. It lasts until {@link #release}, or this
   * process's death.
   */
  public static Path createFolder(String name) throws IOException {
    Path folder = folder(name);
    try {
      claim(folder);
      return Files.createDirectory(folder, permitting("rwx------"));
    } catch (IOException e) {
      release(folder);
      throw e;
    }
  }

  /**
   * Makes an empty file that only this user can open. Even if that fails, it needs a {@link
   * #release}.
   */
  public static void createFile(Path file) throws IOException {
    claim(file);
    Files.createFile(file, permitting("rw-------"));
  }

  private static FileAttribute<?> permitting(String permissions) {
    return PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString(permissions));
  }

  public static Path lockFileOf(Path path) {
    return path.resolveSibling(path.getFileName() + LOCK_SUFFIX);
  }

  private static void claim(Path path) throws IOException {
    Path lockFile = lockFileOf(path);
    while (!CLAIMS.containsKey(path)) {
      FileChannel channel =
          FileChannel.open(
              lockFile,
              Set.of(
                  StandardOpenOption.CREATE, StandardOpenOption.WRITE, LinkOption.NOFOLLOW_LINKS),
              permitting("rw-------"));
      CLAIMS.put(path, channel);
      // A sweeper may have got the lock of the new file first, and then deletes it.
      if (channel.tryLock() == null || !Files.exists(lockFile)) {
        CLAIMS.remove(path);
        channel.close();
        Thread.yield();
      }
    }
  }

  /** Removes a folder or file of this process's, if it is still there. */
  public static void release(Path path) {
    FileChannel channel = CLAIMS.remove(path);
    if (channel != null) {
      deleteWithLockFile(path);
      close(channel);
    }
  }

  /** Removes what dead processes have left. */
  public static synchronized void sweep() {
    String[] names = ROOT.toFile().list();
    for (String name : names == null ? new String[0] : names) {
      // This process's own lock files are never opened twice: closing either would free the lock.
      if (name.endsWith(LOCK_SUFFIX) && !name.startsWith(OWN_PREFIX)) {
        String owned = name.substring(0, name.length() - LOCK_SUFFIX.length());
        if (FOLDER.matcher(owned).matches()) {
          deleteIfUnlocked(ROOT.resolve(owned));
        }
      }
    }
  }

  private static void deleteIfUnlocked(Path path) {
    Path lockFile = lockFileOf(path);
    try {
      Object identity = identityOf(lockFile);
      try (FileChannel channel =
          FileChannel.open(
              lockFile,
              StandardOpenOption.READ,
              StandardOpenOption.WRITE,
              LinkOption.NOFOLLOW_LINKS)) {
        // A live owner frees the lock after deleting the file, and may use the name again.
        if (channel.tryLock() != null && identity.equals(identityOf(lockFile))) {
          deleteWithLockFile(path);
        }
      }
    } catch (IOException | OverlappingFileLockException e) {
      // It is another user's, or another sweeper is at it.
    }
  }

  private static Object identityOf(Path file) throws IOException {
    return Files.readAttributes(file, BasicFileAttributes.class, LinkOption.NOFOLLOW_LINKS)
        .fileKey();
  }

  private static void deleteWithLockFile(Path path) {
    delete(path);
    delete(lockFileOf(path));
  }

  private static void close(FileChannel channel) {
    try {
      channel.close();
    } catch (IOException e) {
      Log.debug("Could not close a lock file.", e);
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
