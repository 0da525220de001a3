package io.muster.tests.store;

import io.muster.core.DType;
import io.muster.core.Tensor;
import io.muster.store.PublishedVersion;
import io.muster.store.TensorStore;
import io.muster.tests.Fixtures;
import io.muster.tests.Shell;
import io.muster.transport.host.ShmDirectory;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;

/**
 * Publishes 200 tensors, 256 MiB in all, again and again, to readers in other processes. First it
 * times that with one reader. Then two readers check every byte, while other traffic fills the
 * store.
 */
public final class VersionBench {
  private static final int TENSORS = 200;
  private static final long TENSOR_BYTES = (256L << 20) / TENSORS & -Long.BYTES;
  private static final int TIMED_VERSIONS = 41;
  private static final int CHECKED_VERSIONS = 60;
  private static final Duration PATIENCE = Duration.ofMinutes(1);

  private final MemorySegment memory = Arena.ofAuto().allocate(TENSORS * TENSOR_BYTES, 64);
  private final Map<String, Tensor> tensors = new LinkedHashMap<>();

  private VersionBench() {
    for (int i = 0; i < TENSORS; i++) {
      tensors.put(
          "layers." + i + ".weight",
          Tensor.wrap(memory.asSlice(i * TENSOR_BYTES, TENSOR_BYTES), DType.FLOAT32));
    }
  }

  /** With no arguments it is the publisher. A reader gets {@code ADDRESSES NAME VERSIONS}. */
  public static void main(String[] args) throws Exception {
    if (args.length > 0) {
      new VersionBench().read(args[0], args[1], Integer.parseInt(args[2]));
      return;
    }
    Path folder = Files.createTempDirectory("muster-bench");
    try (StoreNodes nodes = new StoreNodes(folder, 1, "1300mb");
        TensorStore store = TensorStore.connect(nodes.addresses)) {
      VersionBench bench = new VersionBench();
      try (Shell reader = startReader(folder, nodes, "timed", TIMED_VERSIONS)) {
        bench.time(store);
        reader.finish(0);
      }
      store.unpublish("timed");
      try (Shell one = startReader(folder, nodes, "checked", CHECKED_VERSIONS);
          Shell two = startReader(folder, nodes, "checked", CHECKED_VERSIONS)) {
        bench.publishUnderTraffic(store);
        System.out.print(one.finish(0) + two.finish(0));
      }
      System.out.println(store.stats());
    } finally {
      ShmDirectory.delete(folder);
      ShmDirectory.sweep();
    }
  }

  private static Shell startReader(Path folder, StoreNodes nodes, String name, int versions)
      throws Exception {
    Shell reader =
        new Shell(
            folder,
            Map.of(),
            StoreHosts.java(VersionBench.class, List.of(), nodes.addresses, name, "" + versions)
                .toArray(String[]::new));
    reader.await(output -> output.contains("connected"));
    return reader;
  }

  /** After each version, a reader stores the time at which it had the last byte. */
  private void read(String addresses, String name, int versions) {
    int count = 0;
    try (TensorStore store = TensorStore.connect(addresses)) {
      System.out.println("connected");
      for (long number = 0; number < versions; count++) {
        long doneNs;
        try (PublishedVersion version = store.awaitVersion(name, number, PATIENCE).orElseThrow()) {
          version.getInto(tensors);
          doneNs = System.nanoTime();
          number = version.number();
        }
        if (memory.get(ValueLayout.JAVA_BYTE, 0) != (byte) number
            || memory.asSlice(1).mismatch(memory.asSlice(0, memory.byteSize() - 1)) != -1) {
          throw new AssertionError("Version " + number + " is mixed with another.");
        }
        store.put(
            name + "/read/" + number, ByteBuffer.allocate(Long.BYTES).putLong(doneNs).array());
      }
    }
    System.out.printf(
        "A reader has loaded %d of %d versions, and none was mixed.%n", count, versions);
  }

  private void time(TensorStore store) {
    MemorySegment target = Arena.ofAuto().allocate(memory.byteSize(), 64);
    double[] copyMs = new double[TIMED_VERSIONS];
    double[] totalMs = new double[TIMED_VERSIONS];
    for (int i = 0; i < TIMED_VERSIONS; i++) {
      memory.fill((byte) (i + 1));
      long copyNs = System.nanoTime();
      target.copyFrom(memory);
      long startNs = System.nanoTime();
      String key = "timed/read/" + store.publish("timed", tensors);
      var _ = store.await(key, PATIENCE);
      copyMs[i] = (startNs - copyNs) / 1e6;
      totalMs[i] = (ByteBuffer.wrap(store.get(key).orElseThrow()).getLong() - startNs) / 1e6;
    }
    System.out.printf(
        Locale.ROOT,
        "The first four versions take %.0f, %.0f, %.0f and %.0f ms.%n",
        totalMs[0],
        totalMs[1],
        totalMs[2],
        totalMs[3]);
    Arrays.sort(copyMs);
    Arrays.sort(totalMs);
    double copy = copyMs[TIMED_VERSIONS / 2];
    double total = totalMs[TIMED_VERSIONS / 2];
    System.out.printf(
        Locale.ROOT,
        "Medians: %.1f ms from publish to the last byte, %.1f ms for a copy: %.2f copies.%n",
        total,
        copy,
        total / copy);
  }

  private void publishUnderTraffic(TensorStore store) {
    AtomicBoolean done = new AtomicBoolean();
    CompletableFuture<?> traffic =
        Fixtures.onThread(
            () -> {
              Random random = new Random(1);
              for (int i = 0; !done.get(); i++) {
                store.put("traffic" + i, new byte[random.nextInt(4 << 20)]);
              }
              return null;
            });
    for (int number = 1; number <= CHECKED_VERSIONS; number++) {
      memory.fill((byte) number);
      store.publish("checked", tensors);
    }
    done.set(true);
    traffic.join();
  }
}
