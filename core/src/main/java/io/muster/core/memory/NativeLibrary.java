package io.muster.core.memory;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.util.Objects.requireNonNull;

import io.muster.core.internal.Log;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * The library that is compiled from {@code kernels.c}. Its loops are as fast in the first call as
 * in any other, whereas the JVM's own, even its memory copy, wait for the JIT compiler.
 *
 * <p>Calls are critical downcalls, which accept arrays on the heap, and keep a segment from being
 * closed under them. The garbage collector must wait for one, so callers pass a few hundred KiB at
 * most.
 */
@SuppressWarnings("restricted")
public final class NativeLibrary {
  /** The entry points for one instruction set. */
  public record InstructionSet(
      String name, MemorySegment reduce, MemorySegment copy, MemorySegment stream) {}

  /** The instruction sets that this processor has, best first, or why there is none and the fix. */
  private record Loaded(List<InstructionSet> sets, String reasonUnavailable, String fix) {
    Loaded(String reasonUnavailable, String fix) {
      this(List.of(), reasonUnavailable, fix);
    }

    String describe() {
      return sets.isEmpty()
          ? "loops in Java rather than the native ones, because " + reasonUnavailable
          : IN_USE + sets.getFirst().name;
    }
  }

  /** How {@link #describe} begins if the library is in use. */
  public static final String IN_USE = "native, with ";

  private static final String RESOURCE_PREFIX = "/io/muster/core/reduce/kernels-";
  private static final int POINTERS_PER_SET = 4;
  private static final int MAX_SETS = 3;

  private static final Loaded LOADED = load();

  /** The best instruction set of this processor, or null if the library cannot be used. */
  public static final @Nullable InstructionSet BEST =
      LOADED.sets.isEmpty() ? null : LOADED.sets.getFirst();

  /** Calls any entry point, since all have one type. */
  private static final @Nullable MethodHandle KERNEL =
      BEST == null
          ? null
          : Linker.nativeLinker()
              .downcallHandle(
                  FunctionDescriptor.ofVoid(
                      ADDRESS, JAVA_LONG, ADDRESS, JAVA_LONG, JAVA_LONG, ADDRESS),
                  Linker.Option.critical(true));

  private NativeLibrary() {}

  private static Loaded load() {
    Module core = NativeLibrary.class.getModule();
    if (!core.isNativeAccessEnabled()) {
      // The transport needs native access too, to read a peer's memory.
      String modules = core.isNamed() ? "io.muster.core,io.muster.transport" : "ALL-UNNAMED";
      return new Loaded(
          "the JVM lacks native access", "give it the flag --enable-native-access=" + modules);
    }
    String system = System.getProperty("os.name");
    String processor = System.getProperty("os.arch");
    try (InputStream library =
        NativeLibrary.class.getResourceAsStream(
            String.join("", RESOURCE_PREFIX, processor, ".so"))) {
      if (library == null || !system.equals("Linux")) {
        return new Loaded(
            "this build of Muster has none for %s on %s".formatted(system, processor),
            "build it on Linux, with a C compiler for x86-64 or aarch64");
      }
      return new Loaded(
          instructionSetsOf(open(library)), "this processor lacks AVX2", "use one that has it");
    } catch (IOException | IllegalArgumentException e) {
      Loaded none =
          new Loaded(
              "they could not be loaded through a temporary file (%s)".formatted(e),
              "let java.io.tmpdir name a folder that exists, is writable and allows execution");
      // Only this case warns. The other reasons are the user's choice, or cannot be helped.
      Log.warn(
          "Reductions are slower: they use %s. To fix that, %s."
              .formatted(none.describe(), none.fix));
      return none;
    }
  }

  /** Loads the library through a temporary file, since the system loads only from files. */
  private static SymbolLookup open(InputStream library) throws IOException {
    Path file = Files.createTempFile("muster-kernels", ".so");
    try {
      try (OutputStream out = Files.newOutputStream(file)) {
        library.transferTo(out);
      }
      return SymbolLookup.libraryLookup(file, Arena.global());
    } finally {
      Files.delete(file);
    }
  }

  private static List<InstructionSet> instructionSetsOf(SymbolLookup library) {
    long[] table =
        library
            .findOrThrow("muster_kernels")
            .reinterpret((long) MAX_SETS * POINTERS_PER_SET * Long.BYTES)
            .toArray(JAVA_LONG);
    List<InstructionSet> sets = new ArrayList<>();
    for (int i = 0; table[i] != 0; i += POINTERS_PER_SET) {
      sets.add(
          new InstructionSet(
              MemorySegment.ofAddress(table[i]).reinterpret(Long.MAX_VALUE).getString(0),
              MemorySegment.ofAddress(table[i + 1]),
              MemorySegment.ofAddress(table[i + 2]),
              MemorySegment.ofAddress(table[i + 3])));
    }
    return sets;
  }

  /** Returns the instruction sets that this processor has, best first. */
  public static List<InstructionSet> instructionSets() {
    return LOADED.sets;
  }

  /** Returns whether this JVM uses the library. */
  public static boolean isLoaded() {
    return BEST != null;
  }

  /** Says which kernels this JVM uses and, if they are those in Java, why. */
  public static String describe() {
    return LOADED.describe();
  }

  /** Says how to get the native kernels, if this JVM does not use them. */
  public static String fix() {
    return LOADED.fix;
  }

  /**
   * Copies bytes between segments of any kind. The library must be loaded.
   *
   * @param streaming whether to write past the cache, in which case the two must not overlap
   */
  public static void copy(
      MemorySegment source,
      long from,
      MemorySegment target,
      long to,
      int length,
      boolean streaming) {
    InstructionSet set = requireNonNull(BEST);
    Objects.checkFromIndexSize(from, length, source.byteSize());
    call(streaming ? set.stream : set.copy, source, from, target, to, length, MemorySegment.NULL);
  }

  /** Checks the output, and calls an entry point. The caller has checked what that will read. */
  public static void call(
      MemorySegment kernel,
      MemorySegment input,
      long inputOffset,
      MemorySegment output,
      long outputOffset,
      long bytes,
      MemorySegment task) {
    Objects.checkFromIndexSize(outputOffset, bytes, output.isReadOnly() ? -1 : output.byteSize());
    try {
      requireNonNull(KERNEL)
          .invokeExact(kernel, input, inputOffset, output, outputOffset, bytes, task);
    } catch (RuntimeException | Error e) {
      throw e;
    } catch (Throwable e) {
      throw new AssertionError(e);
    }
  }
}
