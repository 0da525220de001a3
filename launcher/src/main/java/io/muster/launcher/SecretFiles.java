package io.muster.launcher;

import com.sun.security.auth.module.UnixSystem;
import io.muster.GroupOptions;
import io.muster.core.MusterException;
import io.muster.core.RendezvousException;
import io.muster.core.internal.Durations;
import io.muster.core.internal.Threads;
import io.muster.elastic.rendezvous.HostAndPort;
import io.muster.elastic.rendezvous.RendezvousHost;
import io.muster.elastic.rendezvous.RendezvousSchemes;
import io.muster.transport.wire.Secret;
import java.io.Closeable;
import java.io.IOException;
import java.net.URI;
import java.nio.file.DirectoryStream;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermission;
import java.nio.file.attribute.PosixFilePermissions;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;

/**
 * Stores the secrets that launchers generate for jobs on this host, so that the same user's {@code
 * muster status} and {@code muster run --join} can authenticate. Each is a file in a private
 * folder, named after the rendezvous and the launcher's process id.
 */
final class SecretFiles {
  private static final Set<PosixFilePermission> PRIVATE =
      PosixFilePermissions.fromString("rwx------");

  private SecretFiles() {}

  /** Writes a secret's file. It is deleted when the result is closed, or this process ends. */
  static Closeable publish(URI rendezvous, Secret secret) throws IOException {
    Path file = folder().resolve(nameOf(rendezvous) + ProcessHandle.current().pid());
    file.toFile().deleteOnExit();
    Files.writeString(file, secret.reveal());
    return () -> Files.deleteIfExists(file);
  }

  /**
   * Returns the environment's secret or, if that has none, the one that a launcher has published.
   */
  static Secret find(URI rendezvous) throws IOException {
    Secret given = Secret.fromEnvironment();
    if (given.reveal().isEmpty() && isOnThisHost(rendezvous)) {
      try (DirectoryStream<Path> files =
          Files.newDirectoryStream(folder(), nameOf(rendezvous) + "*")) {
        for (Path file : files) {
          return given.with(Files.readString(file));
        }
      }
    }
    return given;
  }

  /**
   * Waits until a job on this host has been started at the rendezvous, and then returns its secret
   * as {@link #find} does.
   */
  static Secret await(URI rendezvous) throws IOException {
    long timeoutNs = Durations.toNanos(timeout(rendezvous));
    long startNs = System.nanoTime();
    while (isLocal(rendezvous)
        && !Secret.fromEnvironment().opensToOtherHosts()
        && !RendezvousSchemes.isOccupied(rendezvous)) {
      if (System.nanoTime() - startNs > timeoutNs) {
        throw new RendezvousException(
            "No job was started at %s within %s, and a joiner never founds one. Check the --rendezvous."
                .formatted(rendezvous, Durations.format(timeoutNs)));
      }
      Threads.pause(Duration.ofMillis(100));
    }
    return find(rendezvous);
  }

  private static Duration timeout(URI rendezvous) {
    Map<String, String> variables = new HashMap<>(System.getenv());
    variables.putAll(Map.of("MUSTER_JOINING", "1", "MUSTER_RENDEZVOUS", rendezvous.toString()));
    try {
      return GroupOptions.fromEnvironment(variables).timeout();
    } catch (IllegalArgumentException e) {
      throw new MusterException(String.valueOf(e.getMessage()), e);
    }
  }

  /** Returns whether only this host's processes can meet there. */
  static boolean isLocal(URI rendezvous) {
    return System.getenv()
            .getOrDefault("MUSTER_BIND_ADDRESS", "")
            .strip()
            .matches("|lo|localhost|127\\..*|::1")
        && isOnThisHost(rendezvous);
  }

  private static boolean isOnThisHost(URI rendezvous) {
    return switch (RendezvousSchemes.schemeOf(rendezvous)) {
      case "tcp" -> RendezvousHost.isSpeltAsLoopback(rendezvous);
      case "file" -> true;
      default -> false;
    };
  }

  private static String nameOf(URI rendezvous) {
    return rendezvous.getAuthority() != null
        ? "port" + HostAndPort.of(rendezvous).port() + "-"
        : "file%08x-".formatted(Path.of(rendezvous).normalize().toString().hashCode());
  }

  /**
   * Returns the folder, after creating it if need be and deleting the files of launchers that were
   * killed.
   */
  private static Path folder() throws IOException {
    long user = new UnixSystem().getUid();
    Path folder = Path.of(System.getProperty("java.io.tmpdir"), "muster-secrets-" + user);
    try {
      Files.createDirectory(folder, PosixFilePermissions.asFileAttribute(PRIVATE));
    } catch (FileAlreadyExistsException e) {
      if (!Files.getAttribute(folder, "unix:uid", LinkOption.NOFOLLOW_LINKS).equals((int) user)
          || !Files.getPosixFilePermissions(folder, LinkOption.NOFOLLOW_LINKS).equals(PRIVATE)) {
        throw new IOException(
            folder + " is not private to this user. Remove it, or set MUSTER_SECRET.", e);
      }
    }
    try (DirectoryStream<Path> files = Files.newDirectoryStream(folder)) {
      for (Path file : files) {
        String pid = file.getFileName().toString().replaceFirst(".*-", "");
        if (pid.matches("\\d{1,10}") && ProcessHandle.of(Long.parseLong(pid)).isEmpty()) {
          Files.deleteIfExists(file);
        }
      }
    }
    return folder;
  }
}
