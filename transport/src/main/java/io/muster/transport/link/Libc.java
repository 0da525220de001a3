package io.muster.transport.link;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import org.jspecify.annotations.Nullable;

/**
 * The calls of Linux that Java has no API for. Without native access, all fail. It is loaded at the
 * first, because linking takes tens of milliseconds.
 */
@SuppressWarnings("restricted")
final class Libc {
  private static final int MADV_REMOVE = 9;

  private static final MemorySegment PROCESS_VM_READV = find("process_vm_readv");
  private static final MemorySegment MADVISE = find("madvise");
  private static final MemorySegment GETSOCKNAME = find("getsockname");
  private static final MemorySegment GETPEERNAME = find("getpeername");
  private static final MemorySegment GETSOCKOPT = find("getsockopt");
  private static final MemorySegment SETSOCKOPT = find("setsockopt");

  /**
   * Calls a function of up to six integers. It ignores the last argument, which keeps some memory
   * from being freed.
   */
  private static final @Nullable MethodHandle CALL =
      PROCESS_VM_READV.address() == 0
          ? null
          : Linker.nativeLinker()
              .downcallHandle(
                  FunctionDescriptor.of(
                      JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG,
                      ADDRESS));

  private Libc() {}

  private static MemorySegment find(String function) {
    return Libc.class.getModule().isNativeAccessEnabled() && ADDRESS.byteSize() == Long.BYTES
        ? Linker.nativeLinker().defaultLookup().find(function).orElse(MemorySegment.NULL)
        : MemorySegment.NULL;
  }

  /**
   * Copies from another process into {@code local}, as the {@code iovec}s at two addresses say.
   * Returns the bytes, or -1.
   */
  static long processVmReadv(int pid, long localVector, long remoteVector, MemorySegment local) {
    return call(PROCESS_VM_READV, pid, localVector, 1, remoteVector, 1, local);
  }

  /** Frees the pages of a mapped file, and returns whether it could. */
  static boolean removePages(MemorySegment pages) {
    return (int) call(MADVISE, pages.address(), pages.byteSize(), MADV_REMOVE, 0, 0, pages) == 0;
  }

  /**
   * Returns a socket's {@code sockaddr} or its peer's, which is empty if it has none or a longer
   * one.
   */
  static MemorySegment socketName(int socket, boolean ofPeer, int maxBytes, Arena arena) {
    MemorySegment name = arena.allocate(maxBytes, Integer.BYTES);
    MemorySegment length = arena.allocateFrom(JAVA_INT, maxBytes);
    boolean found =
        (int)
                call(
                    ofPeer ? GETPEERNAME : GETSOCKNAME,
                    socket,
                    name.address(),
                    length.address(),
                    0,
                    0,
                    name)
            == 0;
    int bytes = length.get(JAVA_INT, 0);
    return name.asSlice(0, found && bytes <= maxBytes ? bytes : 0);
  }

  /** Returns one of the integers of a socket's option, or -1. */
  static int socketOption(int socket, int level, int option, int index) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment value = arena.allocate(JAVA_INT, index + 1L);
      long length = arena.allocateFrom(JAVA_INT, (int) value.byteSize()).address();
      return (int) call(GETSOCKOPT, socket, level, option, value.address(), length, value) == 0
          ? value.getAtIndex(JAVA_INT, index)
          : -1;
    }
  }

  /** Sets a socket's option, and returns whether it could. */
  static boolean setSocketOption(int socket, int level, int option, int value) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment bytes = arena.allocateFrom(JAVA_INT, value);
      return (int) call(SETSOCKOPT, socket, level, option, bytes.address(), Integer.BYTES, bytes)
          == 0;
    }
  }

  private static long call(
      MemorySegment function, long a, long b, long c, long d, long e, MemorySegment kept) {
    try {
      return CALL == null ? -1 : (long) CALL.invokeExact(function, a, b, c, d, e, 0L, kept);
    } catch (RuntimeException | Error thrown) {
      throw thrown;
    } catch (Throwable thrown) {
      throw new AssertionError(thrown);
    }
  }
}
