package io.muster.group.collective;

import io.muster.collectives.Blocks;
import io.muster.collectives.Signature;
import io.muster.core.DType;
import io.muster.core.Outcome;
import io.muster.core.Received;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.memory.Device;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.core.memory.Tensors;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * An all-to-all in which only the senders know the counts. It has two parts, which take consecutive
 * sequence numbers: one for the counts, always on the host, and one for the data.
 *
 * <p>Invariant: the output has a block for exactly the contributors of the second part. A rank that
 * is lost after it has given its counts leaves no gap, because each attempt lays the blocks out
 * anew.
 */
public final class DynamicAllToAll extends CollectiveOp {
  /** The most that a rank accepts from all its peers together. */
  private static final long MAX_BYTES = 1L << 40;

  /** Up to here, an array costs less than memory off the heap, whose freeing stops all threads. */
  private static final long MAX_HEAP_BYTES = 256 << 10;

  private final DType dtype;
  private final Memory input;
  private final Blocks sent;

  /** What each slot has for this rank, as the first part has found. */
  private final long[] announced;

  /** Those counts, but for the ranks that have been lost since. */
  private long[] counts;

  private boolean isSecondPart;

  /** Has room for all that was announced. */
  private Memory room = HostMemory.EMPTY;

  /** Frees that. It is told whether the program has had it. */
  private Consumer<Boolean> release = _ -> {};

  private DynamicAllToAll(DType dtype, Memory input, Blocks sent) {
    this.dtype = dtype;
    this.input = input;
    this.sent = sent;
    announced = new long[sent.slots()];
    counts = announced;
    Blocks oneEach = Blocks.even(sent.slots(), 1);
    // The input is given from the start, so that the call waits for the work that is queued on it.
    set(
        Signature.divided(
            Signature.Kind.ALL_TO_ALL, DType.INT64, oneEach, ReduceOp.SUM, Signature.NO_ROOT),
        input,
        HostMemory.EMPTY);
    as(CallLabel.of("allToAllDynamic(" + dtype + ")"));
    whenDone(this::releaseIfFailed);
  }

  /** Returns the call, whose arguments have been checked. */
  public static ValuedCollective<Received> of(DType dtype, Memory input, Blocks sent) {
    DynamicAllToAll call = new DynamicAllToAll(dtype, input, sent);
    return new ValuedCollective<>(call, call::toReceived);
  }

  @Override
  void onAttempt(List<Integer> contributors) {
    if (!isSecondPart) {
      long[] own = sent.counts().stream().mapToLong(Long::longValue).toArray();
      setTensors(signature(), memoryOf(own), memoryOf(announced));
      return;
    }
    counts = new long[announced.length];
    contributors.stream()
        .filter(rank -> rank < counts.length)
        .forEach(rank -> counts[rank] = announced[rank]);
    Blocks received = Blocks.of(counts);
    setTensors(
        Signature.unevenAllToAll(dtype, sent, received),
        input,
        room.slice(0, received.total() * dtype.byteSize()));
  }

  private static Memory memoryOf(long[] numbers) {
    return new HostMemory(MemorySegment.ofArray(numbers));
  }

  @Override
  @Nullable Device deviceOfPart() {
    return isSecondPart ? device() : null;
  }

  @Override
  boolean hasNextPart() {
    return !isSecondPart;
  }

  @Override
  void prepareNextPart() {
    isSecondPart = true;
    long bytes = 0;
    for (long count : announced) {
      if (count < 0 || count > (MAX_BYTES - bytes) / dtype.byteSize()) {
        throw new IllegalStateException("its peers have more for it than the limit of 1 TiB");
      }
      bytes += count * dtype.byteSize();
    }
    setTensors(Signature.unevenAllToAll(dtype, sent, Blocks.of(announced)), input, room);
    allocate(bytes);
  }

  private void allocate(long bytes) {
    Device device = device();
    if (device != null) {
      Memory memory = device.allocateLike(input, bytes);
      room = memory;
      release = isExposed -> device.free(memory, isExposed);
    } else if (bytes <= MAX_HEAP_BYTES) {
      room = memoryOf(new long[(int) Math.ceilDiv(bytes, Long.BYTES)]);
    } else {
      Tensor tensor = Tensor.allocate(DType.INT8, bytes);
      room = Tensors.writable(tensor);
      release = _ -> tensor.close();
    }
  }

  private void releaseIfFailed() {
    if (failure() != null) {
      release.accept(false);
    }
  }

  private Received toReceived(Outcome outcome) {
    long count = Blocks.of(counts).total();
    Memory memory = room.slice(0, count * dtype.byteSize());
    Consumer<Boolean> free = release;
    Tensor data = Tensors.create(memory, dtype, new long[] {count}, () -> free.accept(true));
    return new Received(data, counts, outcome);
  }
}
