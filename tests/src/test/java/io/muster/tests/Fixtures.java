package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.muster.transport.host.ShmDirectory;
import java.io.IOException;
import java.net.BindException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import java.util.stream.Stream;

/** Small things that many tests need. */
public final class Fixtures {
  public static final Path CHECKOUT = Path.of(System.getProperty("muster.checkout", ".."));

  private Fixtures() {}

  public static boolean isCi() {
    return "true".equals(System.getenv("CI"));
  }

  /** Returns a Python that has the safetensors package, or skips the test. */
  public static String safetensorsPython() {
    String python = System.getenv("MUSTER_SAFETENSORS_PYTHON");
    assumeTrue(
        python != null || isCi(),
        "needs a Python with safetensors, numpy and ml_dtypes in MUSTER_SAFETENSORS_PYTHON");
    return python;
  }

  public static String testClasses() {
    return Fixtures.class.getProtectionDomain().getCodeSource().getLocation().getPath();
  }

  /** Returns numbers that differ with the seed and with the index. */
  static int[] pattern(int count, int seed) {
    int[] values = new int[count];
    Arrays.setAll(values, i -> i * 31 + seed);
    return values;
  }

  /** Waits for something that has no notification. */
  public static void eventually(String what, Callable<Boolean> condition) throws Exception {
    long deadlineNs = System.nanoTime() + TimeUnit.SECONDS.toNanos(60);
    while (!condition.call()) {
      assertThat(System.nanoTime() - deadlineNs).as("waiting until " + what).isNegative();
      Thread.sleep(2);
    }
  }

  public static int freePort() throws IOException {
    // Below the range that the kernel hands out, so nothing takes it by chance meanwhile.
    for (int port = 20_000 + new Random().nextInt(10_000); ; port++) {
      try (ServerSocket socket = new ServerSocket(port, 1, InetAddress.getLoopbackAddress())) {
        return socket.getLocalPort();
      } catch (BindException taken) {
        // Try the next.
      }
    }
  }

  public static <T> CompletableFuture<T> onThread(Supplier<T> task) {
    return CompletableFuture.supplyAsync(
        task, runnable -> Thread.ofPlatform().daemon().start(runnable));
  }

  /** Returns the shared-memory folders of a process. */
  public static List<Path> sharedMemoryOf(long pid) throws IOException {
    try (Stream<Path> all = Files.list(Path.of("/dev/shm"))) {
      return all.filter(path -> path.toString().startsWith(ShmDirectory.folderPrefix() + pid + "-"))
          .toList();
    }
  }
}
