package io.muster.store.data;

import io.muster.store.index.Ticket;
import io.muster.transport.link.Sockets;
import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.channels.FileLock;
import java.nio.channels.OverlappingFileLockException;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.HashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * The file locks that keep a node from reusing a block which a client may still write through its
 * mapping.
 *
 * <p>A client holds its ticket's lock while it writes, and checks the blocks' stamps once it has
 * it. A node takes back a block that was reserved and never used only while it holds the same lock.
 * The kernel keeps the lock of a paused process, whatever becomes of its connections, and frees
 * that of a dead one, in whichever container it ran.
 *
 * <p>Closing any descriptor of a file frees all of a process's locks on it. So all users of a file
 * in this JVM share one channel.
 */
public final class WriterLocks implements AutoCloseable {
  /** The name of the lock file in a node's folder. */
  public static final String FILE = "locks";

  /** A lock that is held. */
  public interface Held extends AutoCloseable {
    @Override
    void close();
  }

  /** The files that are open. Its monitor also guards {@link #users}. */
  private static final Map<Path, WriterLocks> OPEN = new HashMap<>();

  private final Path file;
  private final FileChannel channel;
  private int users;

  private WriterLocks(Path file) throws IOException {
    this.file = file;
    channel = FileChannel.open(file, StandardOpenOption.WRITE);
  }

  /** Opens the lock file in a node's folder. Each call needs one {@link #close}. */
  static WriterLocks open(Path folder) throws IOException {
    Path file = folder.resolve(FILE);
    synchronized (OPEN) {
      WriterLocks locks = OPEN.containsKey(file) ? OPEN.get(file) : new WriterLocks(file);
      OPEN.put(file, locks);
      locks.users++;
      return locks;
    }
  }

  /** Takes a ticket's lock, or returns null if any process has it, this one included. */
  public @Nullable Held tryLock(Ticket ticket) {
    // Two tickets seldom share a byte, and then one of them only has to try again.
    long position =
        (ticket.session() * 0x9e3779b97f4a7c15L + ticket.sequence()) & Long.MAX_VALUE / 2;
    try {
      FileLock lock = channel.tryLock(position, 1, false);
      return lock == null ? null : () -> Sockets.close(lock::release);
    } catch (OverlappingFileLockException | IOException e) {
      return null;
    }
  }

  @Override
  public void close() {
    synchronized (OPEN) {
      if (--users == 0) {
        OPEN.remove(file);
        Sockets.close(channel);
      }
    }
  }
}
