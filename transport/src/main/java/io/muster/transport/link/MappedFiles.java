package io.muster.transport.link;

import io.muster.transport.host.ShmDirectory;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.channels.FileChannel;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;

/** Files in shared memory that only this user can open. */
public final class MappedFiles {
  private static final byte[] ZEROS = new byte[64 << 10];

  private MappedFiles() {}

  /** Makes an empty file, and opens it. */
  public static RandomAccessFile create(Path file) throws IOException {
    ShmDirectory.createFile(file);
    return new RandomAccessFile(file.toFile(), "rw");
  }

  /** Writes a range of a file's pages now, when a lack of space is not yet a bus error. */
  public static void allocate(RandomAccessFile file, long from, long to) throws IOException {
    file.seek(from);
    for (long left = to - from; left > 0; left -= ZEROS.length) {
      file.write(ZEROS, 0, (int) Math.min(left, ZEROS.length));
    }
  }

  static FileChannel open(Path file) throws IOException {
    return FileChannel.open(
        file, StandardOpenOption.READ, StandardOpenOption.WRITE, LinkOption.NOFOLLOW_LINKS);
  }

  /** Maps the whole of a file, unless its length is outside the limits. */
  public static MemorySegment map(
      Path file, FileChannel.MapMode mode, long minBytes, long maxBytes, Arena arena)
      throws IOException {
    try (FileChannel channel = open(file)) {
      long bytes = channel.size();
      long allowed = Math.clamp(bytes, minBytes, maxBytes);
      if (bytes != allowed) {
        throw new IOException(file + " has " + bytes + " bytes, not " + allowed);
      }
      return channel.map(mode, 0, bytes, arena);
    }
  }
}
