package io.muster.formats;

import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;

/** Maps files that users name. */
public final class UserFiles {
  private UserFiles() {}

  /**
   * Maps a whole file for reading.
   *
   * @throws IllegalArgumentException if there is no such regular file
   */
  public static MemorySegment map(Path file, Arena arena) throws IOException {
    if (Files.isDirectory(file)) {
      throw new IllegalArgumentException(file + " is a folder. Name a file in it.");
    }
    if (!Files.isRegularFile(file)) {
      throw new IllegalArgumentException(
          Files.exists(file)
              ? file
                  + " is not a regular file, and so cannot be mapped. Save its bytes in one first."
              : "There is no file " + file.toAbsolutePath() + ". Check the path.");
    }
    try (FileChannel channel = FileChannel.open(file)) {
      // Files of /proc claim to be empty, and are not.
      return channel.size() == 0
          ? MemorySegment.ofArray(Files.readAllBytes(file))
          : channel.map(FileChannel.MapMode.READ_ONLY, 0, channel.size(), arena);
    }
  }
}
