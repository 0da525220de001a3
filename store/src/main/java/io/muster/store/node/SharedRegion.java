package io.muster.store.node;

import io.muster.core.internal.Log;
import io.muster.core.internal.Sizes;
import io.muster.core.pool.Region;
import io.muster.store.data.PoolMapping;
import io.muster.store.data.WriterLocks;
import io.muster.transport.host.ShmDirectory;
import io.muster.transport.link.Sockets;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.lang.foreign.MemorySegment;
import java.nio.file.Files;
import java.nio.file.Path;

/** A region in a file of shared memory, which clients on this host map too. */
final class SharedRegion implements Region {
  private static final byte[] ZEROS = new byte[64 << 10];

  private final Path folder;
  private final RandomAccessFile file;
  private final PoolMapping mapping;
  private boolean warned;

  SharedRegion(String folderName, long size) throws IOException {
    folder = ShmDirectory.createFolder(folderName);
    // This covers a program that does not close its store. After a kill, the next node that starts
    // or sees the death removes the folder.
    ShmDirectory.lockFileOf(folder).toFile().deleteOnExit();
    folder.toFile().deleteOnExit();
    folder.resolve(PoolMapping.FILE).toFile().deleteOnExit();
    try {
      Files.createFile(folder.resolve(WriterLocks.FILE)).toFile().deleteOnExit();
      file = new RandomAccessFile(folder.resolve(PoolMapping.FILE).toFile(), "rw");
      file.setLength(size);
      mapping = new PoolMapping(folder, size);
    } catch (IOException e) {
      ShmDirectory.release(folder);
      throw e;
    }
  }

  WriterLocks locks() {
    return mapping.locks();
  }

  @Override
  public MemorySegment segment() {
    return mapping.segment();
  }

  /**
   * Allocates the pages by writing zeros to the file. A full file system fails such a write with an
   * exception, whereas a write through the mapping would raise SIGBUS.
   */
  @Override
  public boolean commit(long offset, long length) {
    try {
      file.seek(offset);
      for (long done = 0; done < length; done += ZEROS.length) {
        file.write(ZEROS, 0, (int) Math.min(ZEROS.length, length - done));
      }
      return true;
    } catch (IOException full) {
      warnOnce(offset);
      return false;
    }
  }

  private void warnOnce(long committed) {
    if (!warned) {
      warned = true;
      Log.warn(
          "/dev/shm has filled, and the store's node has got only %s of its %s so far. It evicts values early. Free or enlarge /dev/shm."
              .formatted(Sizes.format(committed), Sizes.format(segment().byteSize())));
    }
  }

  @Override
  public void close() {
    mapping.close();
    Sockets.close(file);
    ShmDirectory.release(folder);
  }
}
