package io.muster.store.node;

import io.muster.core.pool.Region;
import io.muster.store.data.PoolMapping;
import io.muster.transport.host.ShmDirectory;
import io.muster.transport.link.Sockets;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;

/** A region in a file of shared memory, which clients on this host map too. */
final class SharedRegion implements Region {
  private static final byte[] ZEROS = new byte[64 << 10];

  private final Path folder;
  private final RandomAccessFile file;
  private final PoolMapping mapping;

  SharedRegion(String folderName, long size) throws IOException {
    folder = ShmDirectory.createFolder(folderName);
    // This covers a program that does not close its store. After a kill, the next node that starts
    // or sees the death removes the folder.
    folder.toFile().deleteOnExit();
    folder.resolve(PoolMapping.FILE).toFile().deleteOnExit();
    try {
      file = new RandomAccessFile(folder.resolve(PoolMapping.FILE).toFile(), "rw");
      file.setLength(size);
      mapping = new PoolMapping(folder.resolve(PoolMapping.FILE), size);
    } catch (IOException e) {
      ShmDirectory.delete(folder);
      throw e;
    }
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
      return false;
    }
  }

  @Override
  public void close() {
    mapping.close();
    Sockets.close(file);
    ShmDirectory.delete(folder);
  }
}
