package io.muster.elastic.rendezvous;

import io.muster.core.RendezvousException;
import io.muster.core.internal.Threads;
import io.muster.spi.RendezvousStore;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.time.Duration;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * The store of {@code file:///path}: a file that processes change under a file lock. A missing file
 * is the empty text.
 */
final class FileRendezvousStore implements RendezvousStore {
  private static final String PREFIX = "muster-rendezvous ";

  /**
   * Keeps this process's threads apart, which a file lock cannot do: it belongs to the process, and
   * closing any descriptor of the file drops it.
   */
  private static final Object PROCESS_LOCK = new Object();

  private final Path path;

  FileRendezvousStore(Path path) {
    this.path =
        (Files.isDirectory(path) ? path.resolve("muster.rendezvous") : path).toAbsolutePath();
  }

  @Override
  public String compareAndSet(String expected, String next) {
    synchronized (PROCESS_LOCK) {
      try {
        String text;
        do {
          text = tryUpdate(expected, next);
        } while (text == null);
        return text;
      } catch (IOException e) {
        throw new RendezvousException(
            "Cannot use %s for the rendezvous (%s). Name a file in a writable folder that exists."
                .formatted(path, e),
            e);
      }
    }
  }

  /** Returns null if the file was made or removed while this call opened and locked it. */
  private @Nullable String tryUpdate(String expected, String next) throws IOException {
    Object identity = identity();
    // Unlike a FileChannel's, these reads and writes are not ended by an interrupt.
    try (RandomAccessFile file = new RandomAccessFile(path.toFile(), "rw")) {
      while (file.getChannel().tryLock() == null) {
        Threads.pause(Duration.ofMillis(2));
      }
      if (identity == null || !identity.equals(identity())) {
        return null;
      }
      String before = read(file);
      String after = before.equals(expected) ? next : before;
      if (after.isEmpty()) {
        // Windows deletes no file that is open, and an empty one means the same.
        if (!path.toFile().delete()) {
          file.setLength(0);
        }
      } else if (!after.equals(before)) {
        file.setLength(0);
        file.write((PREFIX + after + "\n").getBytes(StandardCharsets.US_ASCII));
      }
      return after;
    }
  }

  private String read(RandomAccessFile file) throws IOException {
    byte[] bytes = new byte[(int) Math.min(MAX_BYTES, file.length())];
    file.readFully(bytes);
    String text = new String(bytes, StandardCharsets.US_ASCII);
    if (!text.isEmpty() && !text.startsWith(PREFIX)) {
      throw new RendezvousException(
          path
              + " holds other data, and was left as it is. Name a new or empty file for the"
              + " rendezvous.");
    }
    return text.isEmpty() ? "" : text.substring(PREFIX.length()).strip();
  }

  /** Returns what tells the file from a later one of the same name, or null if there is no file. */
  private @Nullable Object identity() throws IOException {
    try {
      return Objects.requireNonNullElse(
          Files.readAttributes(path, BasicFileAttributes.class).fileKey(), path);
    } catch (NoSuchFileException e) {
      return null;
    }
  }
}
