package io.muster.transport.link;

import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.Set;

/** Files in shared memory that only this user can open. */
final class MappedFiles {
  private static final int BYTES_PER_WRITE = 256 << 10;

  private MappedFiles() {}

  /** Makes a file. Its pages are written now, when a lack of space is not yet a bus error. */
  static void create(Path file, long bytes) throws IOException {
    ByteBuffer zeros = ByteBuffer.allocate(BYTES_PER_WRITE);
    try (FileChannel channel =
        FileChannel.open(
            file,
            Set.of(StandardOpenOption.CREATE_NEW, StandardOpenOption.WRITE),
            PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString("rw-------")))) {
      for (long left = bytes; left > 0; ) {
        left -= channel.write(zeros.clear().limit((int) Math.min(left, BYTES_PER_WRITE)));
      }
    }
  }

  /** Maps the whole of a file, unless its length is outside the limits. */
  static MemorySegment map(
      Path file, FileChannel.MapMode mode, long minBytes, long maxBytes, Arena arena)
      throws IOException {
    try (FileChannel channel =
        FileChannel.open(
            file, StandardOpenOption.READ, StandardOpenOption.WRITE, LinkOption.NOFOLLOW_LINKS)) {
      long bytes = channel.size();
      long allowed = Math.clamp(bytes, minBytes, maxBytes);
      if (bytes != allowed) {
        throw new IOException(file + " has " + bytes + " bytes, not " + allowed);
      }
      return channel.map(mode, 0, bytes, arena);
    }
  }
}
