package io.muster.group.collective;

import static java.util.Objects.requireNonNull;

import io.muster.collectives.Blocks;
import io.muster.collectives.Signature;
import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.internal.Sizes;
import io.muster.core.memory.Concatenation;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * The collectives on byte arrays whose lengths not all ranks know. Each has two parts, which take
 * consecutive sequence numbers: one for the lengths, and one for the bytes.
 */
public final class ByteExchange {
  private static final class TwoPartOp extends CollectiveOp {
    /** Sets the tensors of the second part. It is null once that has begun. */
    private @Nullable Consumer<CollectiveOp> secondPart;

    TwoPartOp(Consumer<CollectiveOp> secondPart) {
      this.secondPart = secondPart;
    }

    @Override
    boolean hasNextPart() {
      return secondPart != null;
    }

    @Override
    void prepareNextPart() {
      Consumer<CollectiveOp> part = requireNonNull(secondPart);
      secondPart = null;
      part.accept(this);
    }
  }

  private ByteExchange() {}

  /** Returns a broadcast. Only the root has data, and gets that same array back. */
  public static ValuedCollective<byte[]> broadcast(byte @Nullable [] data, int root) {
    long[] length = {data == null ? 0 : data.length};
    byte[][] result = {data == null ? new byte[0] : data};
    CollectiveOp op =
        new TwoPartOp(
            second -> {
              result[0] = data == null ? allocate(length[0]) : data;
              Memory bytes = memoryOf(result[0]);
              // A new array needs no undo copy, so it is not passed as an input.
              Memory input = data == null ? HostMemory.EMPTY : bytes;
              second.setTensors(broadcastOf(DType.INT8, length[0], root), input, bytes);
            });
    Memory inPlace = memoryOf(length);
    op.set(broadcastOf(DType.INT64, 1, root), inPlace, inPlace);
    return new ValuedCollective<>(
        op.as(CallLabel.of("broadcastBytes(root " + root + ")")), _ -> result[0]);
  }

  private static Signature broadcastOf(DType dtype, long count, int root) {
    return Signature.whole(Signature.Kind.BROADCAST, dtype, count, ReduceOp.SUM, root);
  }

  /** Returns an all-gather in a group with this many slots. */
  public static ValuedCollective<SortedMap<Integer, byte[]>> allGather(byte[] data, int slots) {
    long[] lengths = new long[slots];
    List<byte[]> arrays = new ArrayList<>();
    CollectiveOp op =
        new TwoPartOp(
            second -> {
              List<Concatenation.Part> parts = new ArrayList<>();
              for (long length : lengths) {
                arrays.add(allocate(length));
                parts.add(new Concatenation.Part(memoryOf(arrays.getLast()), DType.INT8));
              }
              Signature signature = allGatherOf(DType.INT8, Blocks.of(lengths));
              second.setTensors(signature, memoryOf(data), new Concatenation(parts));
            });
    Signature first = allGatherOf(DType.INT64, Blocks.even(slots, 1));
    op.set(first, memoryOf(new long[] {data.length}), memoryOf(lengths));
    return new ValuedCollective<>(
        op.as(CallLabel.of("allGatherBytes()")),
        outcome -> {
          SortedMap<Integer, byte[]> byRank = new TreeMap<>();
          outcome.contributors().forEach(rank -> byRank.put(rank, arrays.get(rank)));
          return Collections.unmodifiableSortedMap(byRank);
        });
  }

  private static Signature allGatherOf(DType dtype, Blocks blocks) {
    return Signature.divided(
        Signature.Kind.ALL_GATHER, dtype, blocks, ReduceOp.SUM, Signature.NO_ROOT);
  }

  private static byte[] allocate(long length) {
    if (length < 0 || length > Sizes.MAX_ARRAY_BYTES) {
      throw new IllegalStateException(
          "a peer has " + length + " bytes; the limit is " + Sizes.MAX_ARRAY_BYTES);
    }
    return new byte[(int) length];
  }

  private static Memory memoryOf(byte[] bytes) {
    return new HostMemory(MemorySegment.ofArray(bytes));
  }

  private static Memory memoryOf(long[] lengths) {
    return new HostMemory(MemorySegment.ofArray(lengths));
  }
}
