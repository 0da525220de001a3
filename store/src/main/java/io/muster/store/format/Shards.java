package io.muster.store.format;

import io.muster.core.Tensor;
import io.muster.core.internal.Ranks;
import io.muster.core.memory.Tensors;
import io.muster.formats.Payload;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;

/** A tensor split along one dimension, as {@code torch.chunk} splits it. */
public final class Shards {
  private Shards() {}

  public static String keyOf(String key, int rank) {
    if (rank < 0) {
      throw new IllegalArgumentException(
          "The tensor-parallel rank is " + rank + ". Give 0 or more.");
    }
    return key + "_tp_" + rank;
  }

  /** Returns the keys of the shards of all ranks. */
  public static List<String> keysOf(String key, int ranks) {
    return IntStream.range(0, ranks).mapToObj(rank -> keyOf(key, rank)).toList();
  }

  /** Returns a view for each rank. Where {@code torch.chunk} makes too few, the last are empty. */
  public static List<Payload> split(Tensor tensor, int ranks, int dimension) {
    long[] shape = tensor.shape();
    if (ranks < 1 || ranks > Ranks.MAX_SIZE) {
      throw new IllegalArgumentException(
          "The tensor-parallel size is %d. Give 1 to %d.".formatted(ranks, Ranks.MAX_SIZE));
    }
    if (dimension < -shape.length || dimension >= shape.length) {
      throw new IllegalArgumentException(
          "%s has no dimension %d. Give %d to %d."
              .formatted(tensor, dimension, -shape.length, shape.length - 1));
    }
    int axis = Math.floorMod(dimension, shape.length);
    long stepBytes =
        Tensors.byteSizeOf(tensor.dtype(), Arrays.copyOfRange(shape, axis + 1, shape.length));
    long chunk = Math.ceilDiv(shape[axis], ranks);
    MemorySegment whole = TensorFormat.hostBytes(tensor);
    List<Payload> shards = new ArrayList<>();
    for (int rank = 0; rank < ranks; rank++) {
      long first = Math.min(rank * chunk, shape[axis]);
      long[] own = shape.clone();
      own[axis] = Math.min(chunk, shape[axis] - first);
      StridedView view =
          new StridedView(whole, first * stepBytes, own[axis] * stepBytes, shape[axis] * stepBytes);
      Payload elements = new Payload(Tensors.byteSizeOf(tensor.dtype(), own), view::read);
      shards.add(TensorFormat.encode(tensor.dtype(), own, elements));
    }
    return shards;
  }

  /** Equally long pieces of memory that lie a stride apart, read as if they were contiguous. */
  private record StridedView(MemorySegment memory, long start, long length, long stride) {
    void read(long offset, MemorySegment target) {
      for (long done = 0, bytes; done < target.byteSize(); done += bytes) {
        long within = (offset + done) % length;
        bytes = Math.min(length - within, target.byteSize() - done);
        MemorySegment.copy(
            memory, start + (offset + done) / length * stride + within, target, done, bytes);
      }
    }
  }
}
