package io.muster.launcher.bench;

import io.muster.P2pOp;
import io.muster.ProcessGroup;
import io.muster.core.DType;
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
import java.util.stream.LongStream;

/** One benchmark at one size on one rank: its tensors, its call, and what that must give. */
final class Workload implements AutoCloseable {
  private static final int PERIOD = 251;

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
    for (int i = 0; i < Benchmark.FUSED_TENSORS; i++) {
      long from = in.count() * i / Benchmark.FUSED_TENSORS;
      parts.add(in.slice(from, in.count() * (i + 1) / Benchmark.FUSED_TENSORS - from));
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
        if (benchmark == Benchmark.BROADCAST_BYTES || benchmark == Benchmark.ALL_GATHER_BYTES) {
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
      case SEND_RECV -> pingPong();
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
      group.send(in, 1);
      group.recv(in, 1);
    } else if (group.rank() == 1) {
      group.recv(in, 0);
      group.send(in, 0);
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
      CudaTensors.copy(out, host);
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
    return switch (benchmark) {
      case ALL_REDUCE, ALL_REDUCE_OUT, ALL_REDUCE_ALL -> sum * pattern(i);
      case REDUCE -> (rank == 0 ? sum : rank + 1) * pattern(i);
      case BROADCAST, BROADCAST_BYTES, BARRIER -> pattern(i);
      case ALL_GATHER, ALL_GATHER_BYTES -> (i / block + 1) * pattern(i % block);
      case GATHER -> rank == 0 ? (i / block + 1) * pattern(i % block) : 0;
      case REDUCE_SCATTER -> sum * pattern(rank * block + i);
      case SCATTER -> pattern(rank * block + i);
      case ALL_TO_ALL, ALL_TO_ALL_V -> (i / block + 1) * pattern(rank * block + i % block);
      case SEND_RECV -> (rank < 2 ? 1 : rank + 1) * pattern(i);
      case COPY -> (rank + 1) * pattern(i);
      case BATCH_RING -> (previous() + 1) * pattern(i);
    };
  }

  @Override
  public void close() {
    in.close();
    out.close();
    original.close();
  }
}
