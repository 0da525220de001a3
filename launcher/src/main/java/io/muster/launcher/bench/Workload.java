package io.muster.launcher.bench;

import io.muster.P2pOp;
import io.muster.ProcessGroup;
import io.muster.core.CustomReduction;
import io.muster.core.DType;
import io.muster.core.Received;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.Work;
import io.muster.gpu.CudaTensors;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/** One benchmark at one size on one rank: its tensors, its call, and what that must give. */
final class Workload implements AutoCloseable {
  private static final int PERIOD = 251;
  private static final CustomReduction CUSTOM_SUM =
      CustomReduction.of("sum", Float.BYTES, Workload::add);

  final Benchmark benchmark;
  final long bytes;

  private final ProcessGroup group;
  private final Tensor in;
  private final Tensor out;

  /** What {@link #in} is set to before each round, and the factor in that. */
  private final Tensor original;

  private float originalFactor;
  private final List<Tensor> parts = new ArrayList<>();
  private final long[] counts;

  /** The blocks of the input and of the output as separate tensors, where they are divided. */
  private final List<Tensor> inBlocks;

  private final List<Tensor> outBlocks;
  private @Nullable Received received;
  private byte[] inBytes = new byte[0];
  private Collection<byte[]> outBytes = List.of();

  Workload(ProcessGroup group, Benchmark benchmark, long bytes, BenchPlan.Storage storage) {
    this.group = group;
    this.benchmark = benchmark;
    this.bytes = bytes;
    long count = bytes / Float.BYTES;
    long outputCount = benchmark.outputCount(count, group.size());
    in = tensor(benchmark.inputCount(count, group.size()), storage);
    out = outputCount < 0 ? in : tensor(outputCount, storage);
    original = tensor(in.count(), storage);
    counts = new long[group.size()];
    Arrays.fill(counts, Math.ceilDiv(count, group.size()));
    inBlocks = blocksOf(in);
    outBlocks = blocksOf(out);
    for (int i = 0; i < Benchmark.FUSED_TENSORS; i++) {
      long from = in.count() * i / Benchmark.FUSED_TENSORS;
      parts.add(in.slice(from, in.count() * (i + 1) / Benchmark.FUSED_TENSORS - from));
    }
  }

  private List<Tensor> blocksOf(Tensor whole) {
    long block = whole.count() / group.size();
    return IntStream.range(0, group.size()).mapToObj(i -> whole.slice(i * block, block)).toList();
  }

  private static void add(MemorySegment left, MemorySegment right) {
    ValueLayout.OfFloat number = ValueLayout.JAVA_FLOAT;
    for (int i = 0, count = (int) (left.byteSize() / Float.BYTES); i < count; i++) {
      left.setAtIndex(number, i, left.getAtIndex(number, i) + right.getAtIndex(number, i));
    }
  }

  private Tensor tensor(long count, BenchPlan.Storage storage) {
    return switch (storage) {
      case HEAP -> Tensor.of(new float[(int) count]);
      case SHARED -> group.allocate(DType.FLOAT32, count);
      case OFF_HEAP -> Tensor.allocate(DType.FLOAT32, count);
      case CUDA -> CudaTensors.allocate(device(), CudaTensors.DEFAULT_STREAM, DType.FLOAT32, count);
    };
  }

  /** Returns this rank's GPU. Ranks share one only if they outnumber them. */
  static int device() {
    return Integer.parseInt(System.getenv().getOrDefault("LOCAL_RANK", "0"))
        % Math.max(1, CudaTensors.deviceCount());
  }

  /** Sets the input to a pattern, times a factor other than zero. */
  void fill(float factor) {
    if (factor != originalFactor) {
      originalFactor = factor;
      try (Tensor host = Tensor.allocate(DType.FLOAT32, in.count())) {
        MemorySegment memory = host.segment();
        for (long i = 0; i < in.count(); i++) {
          memory.setAtIndex(ValueLayout.JAVA_FLOAT, i, factor * pattern(i));
        }
        if (benchmark.name().endsWith("_BYTES")) {
          inBytes = memory.toArray(ValueLayout.JAVA_BYTE);
        }
        CudaTensors.copy(host, original);
      }
    }
    CudaTensors.copy(original, in);
  }

  private static long pattern(long index) {
    return index % PERIOD + 1;
  }

  void run() {
    switch (benchmark) {
      case ALL_REDUCE, ALL_REDUCE_OUT -> group.allReduce(in, out, ReduceOp.SUM);
      case ALL_REDUCE_ALL -> group.allReduceAll(parts, ReduceOp.SUM);
      case REDUCE -> group.reduce(in, ReduceOp.SUM, 0);
      case BROADCAST -> group.broadcast(in, 0);
      case ALL_GATHER -> group.allGather(in, out);
      case REDUCE_SCATTER -> group.reduceScatter(in, out, ReduceOp.SUM);
      case GATHER -> group.gather(in, out, 0);
      case SCATTER -> group.scatter(in, out, 0);
      case ALL_TO_ALL -> group.allToAll(in, out);
      case ALL_TO_ALL_V -> group.allToAll(in, counts, out, counts);
      case BROADCAST_BYTES -> outBytes = List.of(group.broadcastBytes(inBytes, 0));
      case ALL_GATHER_BYTES -> outBytes = group.allGatherBytes(inBytes).values();
      case BARRIER -> group.barrier();
      case SCAN -> group.scan(in, out, ReduceOp.SUM);
      case EXCLUSIVE_SCAN -> group.exclusiveScan(in, out, ReduceOp.SUM);
      case ALL_REDUCE_CUSTOM -> group.allReduce(in, CUSTOM_SUM);
      case ALL_TO_ALL_DYNAMIC -> {
        closeReceived();
        received = group.allToAllDynamic(in, counts);
      }
      case ALL_GATHER_LIST -> group.allGatherList(in, outBlocks);
      case GATHER_LIST -> group.gatherList(in, outBlocks, 0);
      case REDUCE_SCATTER_LIST -> group.reduceScatterList(inBlocks, out, ReduceOp.SUM);
      case SCATTER_LIST -> group.scatterList(inBlocks, out, 0);
      case ALL_TO_ALL_LIST -> group.allToAllList(inBlocks, outBlocks);
      case SEND_RECV, SEND_RECV_BYTES, PROBE_RECV -> pingPong();
      case COPY -> CudaTensors.copy(in, out);
      case BATCH_RING ->
          group
              .batch(
                  List.of(
                      P2pOp.send(in, (group.rank() + 1) % group.size()),
                      P2pOp.recv(out, previous())))
              .forEach(Work::await);
    }
  }

  private void pingPong() {
    if (group.rank() == 0) {
      send(1);
      receive(1);
    } else if (group.rank() == 1) {
      receive(0);
      send(0);
    }
  }

  private void send(int peer) {
    if (benchmark == Benchmark.SEND_RECV_BYTES) {
      group.sendBytes(inBytes, peer);
    } else {
      group.send(in, peer);
    }
  }

  private void receive(int peer) {
    if (benchmark == Benchmark.PROBE_RECV) {
      var _ = group.probe(peer);
    }
    if (benchmark == Benchmark.SEND_RECV_BYTES) {
      inBytes = group.recvBytes(peer);
      outBytes = List.of(inBytes);
    } else {
      group.recv(in, peer);
    }
  }

  private void closeReceived() {
    if (received != null) {
      received.close();
    }
  }

  private int previous() {
    return Math.floorMod(group.rank() - 1, group.size());
  }

  /** Runs once, with {@code r + 1} times the pattern on rank {@code r}, and checks the output. */
  long countWrong() {
    try (Tensor host = Tensor.allocate(DType.FLOAT32, out.count())) {
      CudaTensors.copy(host, out);
      fill(group.rank() + 1);
      run();
      CudaTensors.copy(received != null ? received.data() : out, host);
      long offset = 0;
      for (byte[] block : outBytes) {
        MemorySegment.copy(MemorySegment.ofArray(block), 0, host.segment(), offset, block.length);
        offset += block.length;
      }
      return LongStream.range(0, host.count())
          .filter(i -> host.getDouble(i) != (double) expected(i))
          .count();
    }
  }

  private long expected(long i) {
    long rank = group.rank();
    long sum = group.size() * (group.size() + 1L) / 2;
    long block = counts[0];
    return switch (benchmark.basic()) {
      case ALL_REDUCE, ALL_REDUCE_OUT -> sum * pattern(i);
      case REDUCE -> (rank == 0 ? sum : rank + 1) * pattern(i);
      case SCAN -> (rank + 1) * (rank + 2) / 2 * pattern(i);
      case EXCLUSIVE_SCAN -> rank * (rank + 1) / 2 * pattern(i);
      case BROADCAST, BROADCAST_BYTES, BARRIER -> pattern(i);
      case ALL_GATHER -> (i / block + 1) * pattern(i % block);
      case GATHER -> rank == 0 ? (i / block + 1) * pattern(i % block) : 0;
      case REDUCE_SCATTER -> sum * pattern(rank * block + i);
      case SCATTER -> pattern(rank * block + i);
      case ALL_TO_ALL -> (i / block + 1) * pattern(rank * block + i % block);
      case SEND_RECV -> (rank < 2 ? 1 : rank + 1) * pattern(i);
      case COPY -> (rank + 1) * pattern(i);
      case BATCH_RING -> (previous() + 1) * pattern(i);
      default -> throw new AssertionError(benchmark);
    };
  }

  @Override
  public void close() {
    closeReceived();
    in.close();
    out.close();
    original.close();
  }
}
