package io.muster.launcher;

import static java.util.Objects.requireNonNull;

import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import org.jspecify.annotations.Nullable;

/**
 * A file that stands in for a stream. The store needs a value's length before its bytes, and may
 * read or write them twice, which a pipe allows neither of. For a regular file, this is that file
 * itself.
 */
final class Spool implements AutoCloseable {
  /** The file that the user named, or null for a standard stream. */
  private final @Nullable Path named;

  private final @Nullable Path temporary;

  Spool(@Nullable Path named) throws IOException {
    this.named = named;
    boolean isStream =
        named == null
            || (Files.exists(named) && !Files.isRegularFile(named) && !Files.isDirectory(named));
    temporary = isStream ? Files.createTempDirectory("muster-").resolve("value") : null;
  }

  Path path() {
    return temporary != null ? temporary : requireNonNull(named);
  }

  void fillFrom(InputStream standardInput) throws IOException {
    if (temporary != null) {
      try (InputStream in = named == null ? standardInput : new FileInputStream(named.toFile())) {
        Files.copy(in, temporary);
      }
    }
  }

  void drainTo(OutputStream standardOutput) throws IOException {
    if (temporary != null && named == null) {
      Files.copy(temporary, standardOutput);
    } else if (temporary != null) {
      try (OutputStream out = Files.newOutputStream(named)) {
        Files.copy(temporary, out);
      }
    }
  }

  @Override
  public void close() throws IOException {
    if (temporary != null) {
      Files.deleteIfExists(temporary);
      Files.delete(temporary.getParent());
    }
  }
}
