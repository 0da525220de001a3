package io.muster.state.internal;

import io.muster.core.Tensor;
import io.muster.core.internal.Fingerprints;
import io.muster.core.memory.Memory;
import io.muster.core.memory.Span;
import io.muster.core.memory.Tensors;
import io.muster.formats.Payload;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import java.util.zip.CRC32C;

/** The bytes of a tensor, on the host or on a device. */
public final class TensorBytes {
  private static final int CHUNK_BYTES = 1 << 16;
  private static final int MAX_SPAN_BYTES = 1 << 26;

  private TensorBytes() {}

  static Payload of(Tensor tensor) {
    Memory memory = Tensors.readable(tensor);
    if (!tensor.isDevice()) {
      return Payload.of(memory.segment());
    }
    memory.awaitQueuedWork();
    return new Payload(
        memory.byteSize(),
        (offset, target) -> inSpans(target, (done, span) -> memory.read(offset + done, span)));
  }

  /** Overwrites a tensor with as many bytes. */
  static void write(MemorySegment bytes, Tensor tensor) {
    Memory memory = Tensors.writable(tensor);
    memory.awaitQueuedWork();
    inSpans(bytes, memory::write);
  }

  private static void inSpans(MemorySegment bytes, BiConsumer<Long, Span> action) {
    for (long done = 0; done < bytes.byteSize(); done += MAX_SPAN_BYTES) {
      action.accept(
          done,
          new Span().point(bytes, done, (int) Math.min(MAX_SPAN_BYTES, bytes.byteSize() - done)));
    }
  }

  /** Returns the CRC-32C of a variable, which takes less time than copying it. */
  static long digest(Variable variable) {
    CRC32C crc = new CRC32C();
    feed(variable, crc::update);
    return crc.getValue();
  }

  /** Returns a fingerprint of the variables that all ranks must have alike. */
  public static long digestOfCompared(List<Variable> variables) {
    return variables.stream()
        .filter(Variable::isCompared)
        .mapToLong(TensorBytes::digest)
        .reduce(0, Fingerprints::mix);
  }

  /** Gives a variable's bytes to a consumer, piece by piece. */
  public static void feed(Variable variable, Consumer<ByteBuffer> consumer) {
    variable.read(tensor -> feed(tensor, consumer));
  }

  static void feed(Tensor tensor, Consumer<ByteBuffer> consumer) {
    Payload bytes = of(tensor);
    if (!tensor.isDevice() && tensor.segment().isNative()) {
      inSpans(
          tensor.segment(),
          (done, span) ->
              consumer.accept(span.segment().asSlice(done, span.length()).asByteBuffer()));
      return;
    }
    byte[] chunk = new byte[(int) Math.min(CHUNK_BYTES, bytes.size())];
    for (long done = 0; done < bytes.size(); done += chunk.length) {
      int length = (int) Math.min(chunk.length, bytes.size() - done);
      bytes.read(done, MemorySegment.ofArray(chunk).asSlice(0, length));
      consumer.accept(ByteBuffer.wrap(chunk, 0, length));
    }
  }

  /** Returns a copy on the host, which the caller closes. */
  static Tensor copyOf(Variable variable) {
    Tensor copy = Tensor.allocate(variable.spec().dtype(), variable.spec().extents());
    variable.read(tensor -> of(tensor).read(0, copy.segment()));
    return copy;
  }
}
