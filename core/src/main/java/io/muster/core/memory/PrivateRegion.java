package io.muster.core.memory;

import io.muster.core.MusterException;
import io.muster.core.pool.Allocator;
import io.muster.core.pool.Region;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.lang.invoke.MethodHandle;

/**
 * A region that only this process sees. It comes from C's allocator, which leaves a large block's
 * pages untouched, where an arena would zero them all.
 */
@SuppressWarnings("restricted")
public final class PrivateRegion implements Region {
  private static final MethodHandle ALLOCATE =
      link("malloc", FunctionDescriptor.of(ValueLayout.ADDRESS, ValueLayout.JAVA_LONG));
  private static final MethodHandle FREE =
      link("free", FunctionDescriptor.ofVoid(ValueLayout.ADDRESS));

  private final Arena arena = Arena.ofShared();
  private final MemorySegment segment;

  /** Reserves address space, or throws if the system will not promise that much. */
  public PrivateRegion(long bytes, long alignment) {
    long granule = Math.max(alignment, Allocator.PAGE_BYTES);
    // Not aligned_alloc, which Microsoft's C library lacks.
    MemorySegment start =
        (MemorySegment) call(ALLOCATE, Math.min(bytes, Long.MAX_VALUE - granule) + granule);
    if (start.address() == 0) {
      throw new MusterException(
          "The system refuses to reserve %d MiB. Choose a size that fits this machine's memory."
              .formatted(bytes >> 20));
    }
    segment =
        start
            .reinterpret(bytes + granule, arena, address -> call(FREE, address))
            .asSlice(Math.floorMod(-start.address(), granule), bytes);
  }

  private static MethodHandle link(String name, FunctionDescriptor descriptor) {
    Linker linker = Linker.nativeLinker();
    return linker.downcallHandle(linker.defaultLookup().findOrThrow(name), descriptor);
  }

  private static Object call(MethodHandle function, Object... arguments) {
    try {
      return function.invokeWithArguments(arguments);
    } catch (Throwable e) {
      throw new AssertionError(e);
    }
  }

  @Override
  public MemorySegment segment() {
    return segment;
  }

  @Override
  public boolean commit(long offset, long length) {
    segment.asSlice(offset, length).fill((byte) 0);
    return true;
  }

  @Override
  public void close() {
    Arenas.close(arena);
  }
}
