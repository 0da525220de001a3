package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.core.internal.Threads;
import io.muster.gpu.CudaTensors;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.lang.foreign.ValueLayout;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Assumptions;

/**
 * The stand-in for {@code libcuda.so.1} in {@code src/test/cpp}. GPU tests run on it, unless {@code
 * MUSTER_TEST_DRIVER=system} says to use the machine's driver.
 */
final class StandIn {
  enum Memory {
    /** Not counting what was exported, which is never freed. */
    DEVICE,
    PINNED,
    IMPORTED
  }

  private static final boolean WANTED = !"system".equals(System.getenv("MUSTER_TEST_DRIVER"));
  private static final Path FOLDER = Path.of(Fixtures.testClasses()).resolveSibling("stand-in");
  private static final Path LIBRARY = FOLDER.resolve("libcuda.so.1");
  private static boolean built;

  private StandIn() {}

  /** Builds it, once in a run of the tests, and returns its folder. */
  static synchronized Path build() throws IOException, InterruptedException {
    if (WANTED && !built) {
      Path sources = Fixtures.CHECKOUT.resolve("tests/src/test/cpp");
      Files.createDirectories(FOLDER);
      // A load that is not aligned traps, as it does on a GPU.
      String flags =
          "-std=c++20 -O1 -shared -fPIC -Wall -Werror -Wno-unknown-pragmas"
              + " -Wl,-soname,libcuda.so.1,-Bsymbolic -fsanitize=alignment,signed-integer-overflow"
              + " -fsanitize-undefined-trap-on-error";
      List<String> command = new ArrayList<>(List.of(("g++ " + flags).split(" ")));
      command.addAll(
          List.of("-I" + sources, "-I" + Fixtures.CHECKOUT.resolve("gpu/src/main/cuda")));
      command.addAll(List.of(sources.resolve("stand_in.cpp").toString(), "-o", LIBRARY.toString()));
      Process compiler = new ProcessBuilder(command).redirectErrorStream(true).start();
      String output = new String(compiler.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
      assertThat(compiler.waitFor()).as(output).isZero();
      built = true;
    }
    return FOLDER;
  }

  /** Has this process use the one that has been built. It must come before any use of JCuda. */
  @SuppressWarnings("restricted")
  static void load() {
    if (WANTED) {
      System.load(LIBRARY.toAbsolutePath().toString());
    }
  }

  /** Skips a test that needs the hooks below, if the driver is a real one. */
  static void assumeInUse() {
    Assumptions.assumeTrue(
        CudaTensors.deviceName(0).startsWith("stand-in"), "Only the stand-in can stage this.");
  }

  /** Keeps a stream from running, as a long kernel would, or lets it go on. */
  static void hold(long stream, boolean held) {
    hook("Hold", stream, held ? 1 : 0);
  }

  /**
   * Has a device's n-th call from now fail. Returns how far off the last such failure still was.
   */
  static long failCall(int device, int nth) {
    return hook("FailCall", device, nth);
  }

  /**
   * Kills the rank whose memory this process is about to copy from for the n-th time.
   *
   * @param refused whether its memory then gives errors, rather than only rubbish
   */
  static void killExporter(int nth, boolean refused) {
    hook("KillExporter", nth, refused ? 1 : 0);
  }

  /**
   * Returns how often the host has waited for a device, one wait after another, since the last
   * call.
   */
  static long takeWaits(int device) {
    return hook("TakeWaits", device, 0);
  }

  /** Returns how many allocations of a kind this process has, once pending frees are done. */
  static long count(Memory kind) {
    Thread.getAllStackTraces().keySet().stream()
        .filter(thread -> thread.getName().equals("muster-gpu-free"))
        .forEach(Threads::join);
    return hook("Count", kind.ordinal(), 0);
  }

  @SuppressWarnings("restricted")
  private static long hook(String name, long first, long second) {
    MemorySegment function =
        SymbolLookup.libraryLookup("libcuda.so.1", Arena.global()).findOrThrow("standIn" + name);
    ValueLayout number = ValueLayout.JAVA_LONG;
    try {
      return (long)
          Linker.nativeLinker()
              .downcallHandle(function, FunctionDescriptor.of(number, number, number))
              .invokeExact(first, second);
    } catch (Throwable e) {
      throw new AssertionError(e);
    }
  }
}
