package io.muster.transport.link.aeron;

import io.aeron.Aeron;
import io.aeron.driver.MediaDriver;
import io.aeron.driver.ThreadingMode;
import io.muster.core.internal.Log;
import io.muster.transport.host.ShmDirectory;
import io.muster.transport.link.ShmBudget;
import java.io.IOException;
import java.lang.System.Logger.Level;
import java.nio.file.Path;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Function;
import org.agrona.concurrent.Agent;

/**
 * This rank's embedded Aeron driver, and a client of it. With a driver for each rank, a death takes
 * no other rank's links along, and a rank that waits for room can make it.
 *
 * <p>The driver has no thread: whoever needs it calls {@link #pump}. Aeron's liveness timeouts are
 * set so long that they never fire, because they would drop frames silently. The control plane
 * decides who is alive.
 *
 * <p>Aeron's client does not survive an interrupt, so only Muster's own threads may create a driver
 * or make a {@link #request}.
 */
final class AeronDriver implements AutoCloseable {
  private static final long NEVER_MS = TimeUnit.DAYS.toMillis(50 * 365);
  private static final long NEVER_NS = TimeUnit.MILLISECONDS.toNanos(NEVER_MS);

  /** A driver's command-and-control file and loss report, at their smallest. */
  static final long DRIVER_BYTES = 12 << 20;

  private final ReentrantLock lock = new ReentrantLock();
  private final Path folder;
  private final MediaDriver driver;
  private final Agent agent;
  private final Aeron client;

  /** Starts a driver, if the budget also has room for one link. */
  AeronDriver(String folderName, ShmBudget budget, long linkBytes, MediaDriver.Context settings)
      throws IOException {

    budget.reserve(DRIVER_BYTES + linkBytes, describeNeed(linkBytes));
    budget.refund(linkBytes);
    // Aeron's files are readable by all; the folder around them is not.
    folder = ShmDirectory.createFolder(folderName);
    try {
      driver = MediaDriver.launch(complete(settings, folder));
      agent = driver.sharedAgentInvoker().agent();
      client = Aeron.connect(clientContext(folder).driverAgentInvoker(driver.sharedAgentInvoker()));
    } catch (RuntimeException | InternalError e) {
      ShmDirectory.release(folder);
      throw new IOException("Aeron could not start in " + folder + " (" + e + ")", e);
    }
  }

  /** Returns how much shared memory a rank needs, for {@link ShmBudget#reserve}. */
  static String describeNeed(long linkBytes) {
    return (DRIVER_BYTES >> 20) + " MiB plus " + (linkBytes >> 10) + " KiB";
  }

  private static MediaDriver.Context complete(MediaDriver.Context settings, Path folder) {
    return settings
        .aeronDirectoryName(folder.resolve("aeron").toString())
        .threadingMode(ThreadingMode.INVOKER)
        .asyncTaskExecutorThreads(0)
        .errorHandler(AeronDriver::onError)
        .counterValuesBufferLength(1 << 20)
        .termBufferSparseFile(false)
        .performStorageChecks(false)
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
        .errorHandler(AeronDriver::onError); // The default one exits the JVM.
  }

  private static void onError(Throwable error) {
    Log.log(Level.WARNING, "Aeron reported an error.", error);
  }

  /** Makes a request through the client, which runs the driver until it has answered. */
  <T> T request(Function<Aeron, T> request) throws IOException {
    lock.lock();
    try {
      return request.apply(client);
    } catch (RuntimeException | InternalError e) {
      throw new IOException("Aeron failed in " + folder + " (" + e + ")", e);
    } finally {
      lock.unlock();
    }
  }

  /** Lets the client hear of new images, and unmap the logs of closed links. */
  void runClient() {
    lock.lock();
    try {
      client.conductorAgentInvoker().invoke();
    } finally {
      lock.unlock();
    }
  }

  /** Runs one duty cycle, unless one is running. Returns whether it did anything. */
  boolean pump() {
    if (!lock.tryLock()) {
      return false;
    }
    try {
      // Not through the invoker: on an interrupted thread that stops the driver for good.
      return agent.doWork() > 0;
    } catch (Exception e) {
      onError(e);
      return false;
    } finally {
      lock.unlock();
    }
  }

  /** Returns whether some thread is running the driver at this moment. */
  boolean isRunning() {
    return lock.isLocked();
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
      ShmDirectory.release(folder);
    }
  }
}
