package io.muster.transport.link;

import io.aeron.Aeron;
import io.aeron.Counter;
import io.aeron.ExclusivePublication;
import io.aeron.driver.MediaDriver;
import io.aeron.driver.ThreadingMode;
import io.muster.transport.Frame;
import java.io.IOException;
import java.lang.System.Logger;
import java.lang.System.Logger.Level;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.ReentrantLock;
import org.agrona.concurrent.Agent;

/**
 * This rank's embedded Aeron driver, which owns the logs that the rank writes. A death therefore
 * takes no other rank's links along, and the one who waits for room is the one who can make it.
 *
 * <p>The driver has no thread: whoever needs it calls {@link #pump}. Aeron's liveness checks are
 * all put out of reach, because when they fire they drop frames silently. Who is alive is for the
 * control plane to say.
 */
final class IpcDriver implements AutoCloseable {
  private static final Logger LOG = System.getLogger("io.muster");
  private static final long NEVER_MS = TimeUnit.DAYS.toMillis(50 * 365);
  private static final long NEVER_NS = TimeUnit.MILLISECONDS.toNanos(NEVER_MS);
  private static final int SLEEP_COUNTER_TYPE = 1001;
  private static final String CHANNEL = "aeron:ipc";

  private final ReentrantLock lock = new ReentrantLock();
  private final Path folder;
  private final IpcBudget budget;
  private final MediaDriver driver;
  private final Agent agent;
  private final Aeron client;

  /** Zero while this rank is awake, else the number of its sleep. Peers read it. */
  private final Counter sleep;

  private long sleeps;
  private int lastStreamId;

  /** Aeron does not survive an interrupt, so only Muster's own threads may call this. */
  IpcDriver(String folderName, IpcBudget budget) throws IOException {
    this.budget = budget;
    folder = SharedMemory.folder(folderName);
    budget.reserve(IpcBudget.DRIVER_BYTES + IpcBudget.LINK_BYTES);
    budget.refund(IpcBudget.LINK_BYTES);
    // Aeron's files are readable by all; the folder around them is not.
    Files.createDirectory(
        folder, PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString("rwx------")));
    try {
      driver = MediaDriver.launch(driverContext(folder));
      agent = driver.sharedAgentInvoker().agent();
      client = Aeron.connect(clientContext(folder).driverAgentInvoker(driver.sharedAgentInvoker()));
      sleep = client.addCounter(SLEEP_COUNTER_TYPE, "muster sleep");
    } catch (RuntimeException | InternalError e) {
      SharedMemory.delete(folder);
      throw new IOException("Aeron could not start in " + folder + " (" + e + ")", e);
    }
  }

  private static MediaDriver.Context driverContext(Path folder) {
    return new MediaDriver.Context()
        .aeronDirectoryName(folder.resolve("aeron").toString())
        .threadingMode(ThreadingMode.INVOKER)
        .asyncTaskExecutorThreads(0)
        .errorHandler(IpcDriver::onError)
        .counterValuesBufferLength(1 << 20)
        .termBufferSparseFile(false)
        .performStorageChecks(false)
        .ipcTermBufferLength(IpcBudget.TERM_BYTES)
        .ipcMtuLength(Frame.MAX_PAYLOAD_BYTES + 2 * Frame.HEADER_BYTES)
        .driverTimeoutMs(NEVER_MS)
        .clientLivenessTimeoutNs(NEVER_NS)
        .imageLivenessTimeoutNs(NEVER_NS)
        .publicationConnectionTimeoutNs(NEVER_NS)
        .publicationUnblockTimeoutNs(NEVER_NS + 1);
  }

  /** Returns the settings for a client, with no thread, of the driver in a rank's folder. */
  static Aeron.Context clientContext(Path folder) {
    return new Aeron.Context()
        .aeronDirectoryName(folder.resolve("aeron").toString())
        .useConductorAgentInvoker(true)
        .preTouchMappedMemory(true)
        .driverTimeoutMs(NEVER_MS)
        .errorHandler(IpcDriver::onError); // The default one exits the JVM.
  }

  private static void onError(Throwable error) {
    LOG.log(Level.WARNING, "Aeron reported an error.", error);
  }

  /** Makes a log for one peer to read. As with the constructor, not for a caller's thread. */
  ExclusivePublication publish() throws IOException {
    budget.reserve(IpcBudget.LINK_BYTES);
    lock.lock();
    try {
      return client.addExclusivePublication(CHANNEL, ++lastStreamId);
    } catch (RuntimeException | InternalError e) {
      budget.refund(IpcBudget.LINK_BYTES);
      throw new IOException("Aeron could not make a log in " + folder + " (" + e + ")", e);
    } finally {
      lock.unlock();
    }
  }

  /** Frees a log without waiting for its reader, who may be dead. */
  void revoke(ExclusivePublication publication) {
    publication.revoke();
    budget.refund(IpcBudget.LINK_BYTES);
  }

  /** Runs one duty cycle, which cleans read frames and moves send limits, unless one is running. */
  void pump() {
    if (lock.tryLock()) {
      try {
        // Not through the invoker: on an interrupted thread that stops the driver for good.
        agent.doWork();
      } catch (Exception e) {
        onError(e);
      } finally {
        lock.unlock();
      }
    }
  }

  int sleepCounterId() {
    return sleep.id();
  }

  /** Asks peers to ring, or not. The write is volatile, so a check for frames may follow it. */
  void setAsleep(boolean asleep) {
    sleep.set(asleep ? ++sleeps : 0);
  }

  /** Removes the files. Peers keep their mappings, and can still read what was sent. */
  @Override
  public void close() {
    lock.lock();
    try {
      client.close();
      driver.close();
    } finally {
      lock.unlock();
      SharedMemory.delete(folder);
    }
  }
}
