package io.muster.store;

import io.muster.core.DType;
import io.muster.core.Tensor;
import io.muster.core.internal.Nulls;
import io.muster.core.memory.Tensors;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.function.Function;

/**
 * The program's memory, which the store reads values into and out of with no copy between. Closing
 * it waits for the calls that are using it, and refuses all later ones, so the memory may then be
 * freed.
 */
public final class RegisteredBuffer implements AutoCloseable {
  private final MemorySegment segment;
  private final CloseGuard guard;

  /** False for a slice, which shares the guard of the buffer that it was cut from. */
  private final boolean ownsGuard;

  private RegisteredBuffer(MemorySegment segment, CloseGuard guard, boolean ownsGuard) {
    this.segment = segment;
    this.guard = guard;
    this.ownsGuard = ownsGuard;
  }

  static RegisteredBuffer of(MemorySegment segment) {
    var _ = Tensors.writable(Tensor.wrap(segment, DType.INT8));
    return new RegisteredBuffer(
        segment,
        new CloseGuard("The buffer is no longer registered. Register its memory again."),
        true);
  }

  /** Returns a part, which is registered for as long as this is. */
  public RegisteredBuffer slice(long offset, long length) {
    return new RegisteredBuffer(segment.asSlice(offset, length), guard, false);
  }

  /** Returns the memory. */
  public MemorySegment segment() {
    return segment;
  }

  /** Runs a call on the buffers' memory, and keeps them registered until it returns. */
  static <T> T use(List<RegisteredBuffer> buffers, Function<List<MemorySegment>, T> call) {
    return CloseGuard.callAll(
        buffers.stream().map(buffer -> Nulls.refuse("buffer", buffer).guard).distinct().toList(),
        () -> call.apply(buffers.stream().map(RegisteredBuffer::segment).toList()));
  }

  /** Ends the registration. Does nothing to a slice, or a second time. */
  @Override
  public void close() {
    if (ownsGuard) {
      guard.close();
    }
  }
}
