package io.muster.gpu;

import io.muster.core.DType;
import io.muster.core.memory.Concatenation;
import io.muster.core.memory.Device;
import io.muster.core.memory.Memory;
import io.muster.core.memory.Span;
import java.lang.foreign.MemorySegment;
import java.util.Objects;
import java.util.concurrent.atomic.AtomicBoolean;
import org.jspecify.annotations.Nullable;

/**
 * Bytes that a GPU can copy: its own, another process's that it has mapped, or pinned ones.
 *
 * @param alive false once the allocation is freed. All views of it share the flag.
 * @param stream the program's stream, if this is a tensor's memory
 */
record CudaMemory(
    CudaMemory.Owner device, long address, long byteSize, AtomicBoolean alive, long stream)
    implements Memory {
  /** The device that a memory is on. Each method returns when its copy has ended. */
  interface Owner extends Device {
    Context context();

    void copy(CudaMemory source, CudaMemory target);

    /** Copies to any memory of the host, pinned or not. */
    void download(CudaMemory source, MemorySegment target);

    /** Copies from any memory of the host, pinned or not. */
    void upload(MemorySegment source, CudaMemory target);
  }

  /** Is called for each contiguous part of a range. */
  interface Visitor {
    /**
     * Takes one part.
     *
     * @param done how far into the range the part starts
     * @param ownDtype the part's dtype if it is one tensor of a {@link Concatenation}, else null
     */
    void visit(CudaMemory part, long done, @Nullable DType ownDtype);
  }

  /** Calls the visitor for a range of a memory on a GPU, which may be a {@link Concatenation}. */
  static void forEach(Memory memory, long offset, long length, Visitor visitor) {
    if (memory instanceof Concatenation fused) {
      fused.forEach(
          offset,
          length,
          (part, from, done, bytes) ->
              visitor.visit(part(part.memory(), from, bytes), done, part.dtype()));
    } else if (length > 0) {
      visitor.visit(part(memory, offset, length), 0, null);
    }
  }

  /** Returns a contiguous part of a memory on a GPU. */
  static CudaMemory part(Memory memory, long offset, long length) {
    return (CudaMemory) memory.slice(offset, length);
  }

  /** Returns the same bytes, with another stream. */
  CudaMemory on(long stream) {
    return new CudaMemory(device, address, byteSize, alive, stream);
  }

  /** Returns the address, or throws if the memory has been freed. */
  long liveAddress() {
    checkAlive();
    return address;
  }

  @Override
  public CudaMemory slice(long offset, long length) {
    Objects.checkFromIndexSize(offset, length, byteSize);
    return new CudaMemory(device, address + offset, length, alive, stream);
  }

  @Override
  public MemorySegment segment() {
    throw new UnsupportedOperationException(
        "The tensor is on " + device + ", which the host cannot address. Use CudaTensors.copy.");
  }

  @Override
  public boolean isAlive() {
    return alive.get();
  }

  @Override
  public boolean isReadOnly() {
    return false;
  }

  @Override
  public boolean overlaps(Memory other) {
    if (other instanceof Concatenation) {
      return other.overlaps(this);
    }
    return other instanceof CudaMemory that
        && Math.max(address, that.address)
            < Math.min(address + byteSize, that.address + that.byteSize);
  }

  @Override
  public boolean coincides(Memory other) {
    // On another stream they are the same bytes, but both streams would have to be waited for.
    return other instanceof CudaMemory that
        && address == that.address
        && byteSize == that.byteSize
        && stream == that.stream;
  }

  @Override
  public void read(long offset, Span target) {
    device.download(slice(offset, target.length()), bytesOf(target));
  }

  @Override
  public void write(long offset, Span source) {
    device.upload(bytesOf(source), slice(offset, source.length()));
  }

  private static MemorySegment bytesOf(Span span) {
    return span.segment().asSlice(span.offset(), span.length());
  }
}
