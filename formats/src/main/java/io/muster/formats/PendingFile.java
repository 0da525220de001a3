package io.muster.formats;

import static java.util.Objects.requireNonNull;

import java.io.EOFException;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.BooleanSupplier;

/**
 * A file that takes its name only when it is whole and on disk. Until then, any file of that name
 * stays as it is, whatever becomes of this process or of the disk's free space. The next writer of
 * that name removes what a killed one has left.
 */
public final class PendingFile implements AutoCloseable {
  private static final int BUFFER_BYTES = 1 << 20;

  /**
   * The files that this JVM is writing. A sweep must not open one, because closing it would free
   * its lock.
   */
  private static final Set<Path> OPEN = ConcurrentHashMap.newKeySet();

  private final Path target;
  private final Path temporary;
  private final FileChannel channel;
  private final ByteBuffer buffer = ByteBuffer.allocateDirect(BUFFER_BYTES);

  public PendingFile(Path file) throws IOException {
    if (Files.exists(file) && !Files.isRegularFile(file)) {
      throw new IllegalArgumentException(
          file + " is a folder or a device. Give the name of a file.");
    }
    target =
        Files.exists(file)
            ? file.toRealPath()
            : (Files.isSymbolicLink(file)
                    ? file.resolveSibling(Files.readSymbolicLink(file))
                    : file)
                .toAbsolutePath();
    String prefix = ".muster-%08x-".formatted(String.valueOf(target.getFileName()).hashCode());
    temporary =
        target.resolveSibling(
            "%s%016x.part".formatted(prefix, ThreadLocalRandom.current().nextLong()));
    if (!Files.isDirectory(requireNonNull(temporary.getParent()))) {
      throw new IllegalArgumentException(
          "There is no folder " + temporary.getParent() + ". Make it first.");
    }
    channel =
        FileChannel.open(
            temporary,
            StandardOpenOption.CREATE_NEW,
            StandardOpenOption.READ,
            StandardOpenOption.WRITE);
    OPEN.add(requireNonNull(temporary.getFileName()));
    try {
      if (channel.tryLock() != null) {
        sweep(requireNonNull(temporary.getParent()), prefix);
      }
    } catch (IOException noLocks) {
      // On such a file system, a killed writer's file stays.
    }
  }

  /**
   * Removes the files that nobody has locked. One that is empty stays, because its writer may be
   * about to lock it.
   */
  private static synchronized void sweep(Path folder, String prefix) throws IOException {
    try (DirectoryStream<Path> files = Files.newDirectoryStream(folder, prefix + "*.part")) {
      for (Path file : files) {
        if (!OPEN.contains(file.getFileName()) && file.toFile().length() > 0) {
          try (FileChannel other = FileChannel.open(file, StandardOpenOption.WRITE)) {
            if (other.tryLock() != null) {
              Files.deleteIfExists(file);
            }
          }
        }
      }
    }
  }

  public void write(long position, Payload bytes) throws IOException {
    for (long done = 0; done < bytes.size(); done += BUFFER_BYTES) {
      bytes.read(
          done,
          MemorySegment.ofBuffer(
              buffer.clear().limit((int) Math.min(BUFFER_BYTES, bytes.size() - done))));
      flush(position + done);
    }
  }

  private void flush(long position) throws IOException {
    while (buffer.hasRemaining()) {
      channel.write(buffer, position + buffer.position());
    }
  }

  /** Moves bytes towards the end of the file. */
  public void moveUp(long position, long length, long distance) throws IOException {
    for (long left = length; left > 0; left -= BUFFER_BYTES) {
      long start = position + Math.max(0, left - BUFFER_BYTES);
      buffer.clear().limit((int) Math.min(BUFFER_BYTES, left));
      while (buffer.hasRemaining()) {
        if (channel.read(buffer, start + buffer.position()) < 0) {
          throw new EOFException(temporary + " has been truncated");
        }
      }
      buffer.flip();
      flush(start + distance);
    }
  }

  /**
   * Cuts the file to this length, and gives it its name if it is still wanted once it is on disk.
   */
  public void commit(long length, BooleanSupplier isWanted) throws IOException {
    channel.truncate(length).force(true);
    if (isWanted.getAsBoolean()) {
      Files.move(temporary, target, StandardCopyOption.ATOMIC_MOVE);
    }
  }

  @Override
  public void close() throws IOException {
    try (channel) {
      Files.deleteIfExists(temporary);
    } finally {
      OPEN.remove(temporary.getFileName());
    }
  }
}
