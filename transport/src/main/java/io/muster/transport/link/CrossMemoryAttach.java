package io.muster.transport.link;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.muster.core.memory.Span;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * Reads another process's memory with Linux's {@code process_vm_readv}, in one copy rather than the
 * two through a link. It works if this JVM has native access and the kernel would let it trace the
 * peer. Muster changes no setting to that end.
 */
final class CrossMemoryAttach {
  private static final boolean ALLOWED =
      CrossMemoryAttach.class.getModule().isNativeAccessEnabled();

  /** Loaded at the first read, because linking a native function takes tens of milliseconds. */
  private static final class Native {
    static final @Nullable MethodHandle READV = link();

    @SuppressWarnings("restricted")
    private static @Nullable MethodHandle link() {
      // The function ignores the last argument. Passing the target keeps it from being freed.
      FunctionDescriptor descriptor =
          FunctionDescriptor.of(
              JAVA_LONG, JAVA_INT, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, ADDRESS);
      Linker linker = Linker.nativeLinker();
      return linker
          .defaultLookup()
          .find("process_vm_readv")
          .filter(_ -> ADDRESS.byteSize() == Long.BYTES)
          .map(function -> linker.downcallHandle(function, descriptor))
          .orElse(null);
    }
  }

  private final int pid;

  private final Arena arena = Arena.ofShared();

  /** Two {@code iovec}s, each an address and a length: the local one, then the remote one. */
  private final MemorySegment vectors = arena.allocate(JAVA_LONG, 4);

  /** Creates a reader of the process with this pid, or of none if that is zero. */
  CrossMemoryAttach(int pid) {
    this.pid = pid;
  }

  boolean supportsRemoteRead() {
    return pid != 0;
  }

  /** Fills a span of native memory, or returns false if it cannot. */
  boolean read(long address, Span target) {
    MethodHandle readv = ALLOWED && pid != 0 ? Native.READV : null;
    if (readv == null) {
      return false;
    }
    // The kernel checks neither bounds nor whether the target may be written.
    MemorySegment local = target.segment();
    Objects.checkFromIndexSize(
        target.offset(), target.length(), local.isReadOnly() ? 0 : local.byteSize());
    vectors.setAtIndex(JAVA_LONG, 0, local.address() + target.offset());
    vectors.setAtIndex(JAVA_LONG, 1, target.length());
    vectors.setAtIndex(JAVA_LONG, 2, address);
    vectors.setAtIndex(JAVA_LONG, 3, target.length());
    try {
      long start = vectors.address();
      return (long) readv.invokeExact(pid, start, 1L, start + 2 * Long.BYTES, 1L, 0L, local)
          == target.length();
    } catch (RuntimeException | Error e) {
      throw e;
    } catch (Throwable e) {
      throw new AssertionError(e);
    }
  }

  void close() {
    arena.close();
  }
}
