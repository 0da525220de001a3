package io.muster.tests.soak;

import io.muster.ProcessGroup;
import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/**
 * One rank of {@code benchmarks/compare job}. It runs the same job as {@code benchmarks/mpi_job.c}
 * and prints the same figures; {@code benchmarks/job.py} describes both, and their arguments.
 */
public final class WholeJob {
  /**
   * Values repeat after this many elements. It is prime, so a chunk that lands at the wrong offset
   * gives wrong values.
   */
  private static final int PERIOD = 31;

  /** Tensors are written and checked this many elements at a time. */
  private static final int TILE = 128 * PERIOD;

  /** Whether tensors come from {@code group.allocate}, and all-reduces have separate outputs. */
  private static final boolean SHARED = Boolean.getBoolean("shared");

  private final ProcessGroup group;
  private final int steps;
  private final List<Call> calls = new ArrayList<>();

  /** For each dtype, a tile of input values for each rank, followed by a tile of their sums. */
  private final Map<DType, MemorySegment[]> patterns = new EnumMap<>(DType.class);

  private WholeJob(ProcessGroup group, String[] args) {
    this.group = group;
    steps = Integer.parseInt(args[0]);
    for (int i = 1; i < args.length; i++) {
      calls.add(new Call(args[i].split(":", -1)));
    }
  }

  public static void main(String[] args) {
    try (ProcessGroup group = ProcessGroup.connect()) {
      group.barrier();
      long readyMs = System.currentTimeMillis();
      long[] insideNs = new WholeJob(group, args).run();
      group.allReduce(Tensor.of(insideNs), ReduceOp.MAX);
      if (group.rank() == 0) {
        System.out.println("ready," + readyMs);
        for (int step = 1; step <= insideNs.length; step *= 10) {
          System.out.printf(Locale.ROOT, "%d,%.3f%n", step, insideNs[step - 1] / 1e6);
        }
      }
    }
  }

  /** Returns the time inside the library up to each step. */
  private long[] run() {
    long[] insideNs = new long[steps];
    long totalNs = 0;
    for (int step = 0; step < steps; step++) {
      totalNs += step(step);
      insideNs[step] = totalNs;
    }
    return insideNs;
  }

  private long step(int step) {
    writeAll(step);
    group.barrier();
    long tookNs = runAll();
    group.barrier();
    checkAll(step);
    return tookNs;
  }

  private void writeAll(int step) {
    for (int i = 0; i < calls.size(); i++) {
      calls.get(i).write(step, (step + i) % PERIOD);
    }
  }

  private long runAll() {
    long startNs = System.nanoTime();
    for (Call call : calls) {
      call.run();
    }
    return System.nanoTime() - startNs;
  }

  private void checkAll(int step) {
    for (int i = 0; i < calls.size(); i++) {
      calls.get(i).check((step + i) % PERIOD);
    }
  }

  private MemorySegment[] patternsOf(DType dtype) {
    int ranks = group.size();
    MemorySegment[] all = new MemorySegment[ranks + 1];
    for (int rank = 0; rank <= ranks; rank++) {
      MemorySegment values = Tensor.allocate(dtype, TILE + PERIOD).segment();
      for (int i = 0; i < PERIOD; i++) {
        set(dtype, values, i, rank < ranks ? i + rank : ranks * i + ranks * (ranks - 1) / 2);
      }
      long periodBytes = (long) PERIOD * dtype.byteSize();
      for (long at = periodBytes; at < values.byteSize(); at += periodBytes) {
        MemorySegment.copy(values, 0, values, at, periodBytes);
      }
      all[rank] = values;
    }
    return all;
  }

  private static void set(DType dtype, MemorySegment values, int index, int value) {
    switch (dtype) {
      case INT32 -> values.setAtIndex(ValueLayout.JAVA_INT, index, value);
      case INT64 -> values.setAtIndex(ValueLayout.JAVA_LONG, index, value);
      case FLOAT32 -> values.setAtIndex(ValueLayout.JAVA_FLOAT, index, (float) value);
      case FLOAT64 -> values.setAtIndex(ValueLayout.JAVA_DOUBLE, index, value);
      case FLOAT16 ->
          values.setAtIndex(ValueLayout.JAVA_SHORT, index, Float.floatToFloat16((float) value));
      case BFLOAT16 ->
          values.setAtIndex(
              ValueLayout.JAVA_SHORT, index, (short) (Float.floatToIntBits((float) value) >> 16));
      default -> throw new IllegalArgumentException("No job has " + dtype + ".");
    }
  }

  /** One of the collectives that every step makes. */
  private final class Call {
    private final DType dtype;
    private final int count;

    /** If not 0, each step makes a new array, longer than the count by a multiple of this. */
    private final int growth;

    private final MemorySegment[] values;

    /** The output of an all-gather, or null if this call is an all-reduce. */
    private final Tensor gathered;

    /** Where an all-reduce puts its result, unless it works in place. */
    private final Tensor sum;

    private Tensor data;

    Call(String[] words) {
      dtype = DType.valueOf(words[1].toUpperCase(Locale.ROOT));
      count = Integer.parseInt(words[2]);
      growth = Integer.parseInt(words[3]);
      values = patterns.computeIfAbsent(dtype, WholeJob.this::patternsOf);
      data = growth == 0 ? allocate(count) : null;
      sum = SHARED && growth == 0 ? allocate(count) : null;
      gathered = words[0].equals("all_gather") ? allocate((long) count * group.size()) : null;
    }

    private Tensor allocate(long elements) {
      return SHARED ? group.allocate(dtype, elements) : Tensor.allocate(dtype, elements);
    }

    /** Fills the input with this rank's values, starting {@code phase} elements into the period. */
    void write(int step, int phase) {
      if (growth > 0) {
        int length = count + growth * (int) ((step * 7919L + steps / 2) % steps);
        data = dtype == DType.INT64 ? Tensor.of(new long[length]) : Tensor.of(new double[length]);
      }
      MemorySegment target = data.segment();
      long tileBytes = (long) TILE * dtype.byteSize();
      for (long at = 0; at < target.byteSize(); at += tileBytes) {
        long bytes = Math.min(tileBytes, target.byteSize() - at);
        MemorySegment.copy(
            values[group.rank()], (long) phase * dtype.byteSize(), target, at, bytes);
      }
    }

    void run() {
      if (gathered == null) {
        group.allReduce(data, sum == null ? data : sum, ReduceOp.SUM);
      } else {
        group.allGather(data, gathered);
      }
    }

    void check(int phase) {
      if (gathered == null) {
        compare(sum == null ? data : sum, values[group.size()], phase);
        return;
      }
      for (int rank = 0; rank < group.size(); rank++) {
        compare(gathered.slice((long) rank * count, count), values[rank], phase);
      }
    }

    private void compare(Tensor result, MemorySegment expected, int phase) {
      MemorySegment actual = result.segment();
      long tileBytes = (long) TILE * dtype.byteSize();
      long from = (long) phase * dtype.byteSize();
      for (long at = 0; at < actual.byteSize(); at += tileBytes) {
        long bytes = Math.min(tileBytes, actual.byteSize() - at);
        if (MemorySegment.mismatch(actual, at, at + bytes, expected, from, from + bytes) >= 0) {
          throw new AssertionError("Wrong values in " + result + " after byte " + at + ".");
        }
      }
    }
  }
}
