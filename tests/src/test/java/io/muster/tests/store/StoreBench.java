package io.muster.tests.store;

import com.hazelcast.map.IMap;
import io.muster.store.RegisteredBuffer;
import io.muster.store.StoreOptions;
import io.muster.store.TensorStore;
import io.muster.transport.host.ShmDirectory;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.UUID;
import java.util.function.IntConsumer;
import java.util.function.IntFunction;
import java.util.stream.IntStream;

/**
 * Times a client of three nodes in other processes, beside a map on three Hazelcast members and a
 * plain copy. The contenders take turns, and a figure is the median of their turns.
 */
public final class StoreBench {
  private static final int TURNS = 7;
  private static final long TURN_NS = 250_000_000;

  /**
   * Each contender goes round values that total this much, or two, so that none reads from cache.
   */
  private static final int WORKING_SET_BYTES = 128 << 20;

  private static final int MAX_KEYS = 128;

  private StoreBench() {}

  public static void main(String[] args) throws Exception {
    Path folder = Files.createTempDirectory("muster-bench");
    try (StoreNodes nodes = new StoreNodes(folder, 3, "1gb");
        TensorStore mapped =
            TensorStore.connect(nodes.options().lease(Duration.ofSeconds(5)).build());
        TensorStore tcp =
            TensorStore.connect(
                nodes.options().lease(Duration.ofSeconds(5)).directMapping(false).build());
        HazelcastMap hazelcast = new HazelcastMap(folder, 3)) {
      Map<String, StringBuilder> table = new LinkedHashMap<>();
      for (int bytes : new int[] {1 << 10, 1 << 20, 64 << 20}) {
        measure(contenders(mapped, tcp, hazelcast.map, bytes), keysFor(bytes))
            .forEach(
                (name, us) ->
                    table
                        .computeIfAbsent(name, _ -> new StringBuilder())
                        .append(String.format(Locale.ROOT, " %,.1f |", us)));
        hazelcast.map.clear();
      }
      System.out.println("| microseconds | 1 KiB | 1 MiB | 64 MiB |\n|---|---|---|---|");
      table.forEach((name, row) -> System.out.println("| " + name + " |" + row));
      batches(mapped, tcp);
      evictions();
    } finally {
      ShmDirectory.delete(folder);
      ShmDirectory.sweep();
    }
  }

  /**
   * Compares one call on 1,000 keys of 100 bytes with 1,000 calls. Every read takes a new lease.
   */
  private static void batches(TensorStore mapped, TensorStore tcp) {
    List<String> keys = IntStream.range(0, 1000).mapToObj(i -> "small/" + i).toList();
    byte[] value = new byte[100];
    List<byte[]> values = Collections.nCopies(keys.size(), value);
    System.out.println(
        "\n| ms for 1,000 keys | single calls | one batch | ratio |\n|---|---|---|---|");
    for (TensorStore client : List.of(mapped, tcp)) {
      TensorStore store = client.withLease(Duration.ofNanos(1000));
      String path = client.equals(mapped) ? "mapped" : "TCP";
      compare(
          "`upsert`, " + path,
          i -> store.upsert(keys.get(i), value),
          _ -> store.upsert(keys, values));
      compare(
          "`get`, " + path,
          i -> Objects.requireNonNull(store.get(keys.get(i)).orElse(null)),
          _ -> Objects.requireNonNull(store.get(keys).getLast().orElse(null)));
    }
  }

  /** Times a put that evicts, in a store of this process, as the number of pinned keys grows. */
  private static void evictions() {
    System.out.println("\n| pinned keys | microseconds for a put that evicts |\n|---|---|");
    for (int pinned : new int[] {0, 2000, 20_000}) {
      try (TensorStore store =
          TensorStore.embedded(StoreOptions.builder().memory(16 << 20).build())) {
        store
            .withPinning()
            .put(
                IntStream.range(0, pinned).mapToObj(i -> "pinned" + i).toList(),
                Collections.nCopies(pinned, new byte[8]));
        byte[] value = new byte[64 << 10];
        IntConsumer put = _ -> store.put(UUID.randomUUID().toString(), value);
        System.out.printf(
            Locale.ROOT, "| %,d | %.0f |%n", pinned, measure(Map.of("put", put), 1).get("put"));
      }
    }
  }

  private static void compare(String name, IntConsumer single, IntConsumer batch) {
    Map<String, Double> us = measure(Map.of("single", single, "batch", batch), 1000);
    double singlesMs = us.get("single");
    double batchMs = us.get("batch") / 1000;
    System.out.printf(
        Locale.ROOT,
        "| %s | %.1f | %.1f | %.1f |%n",
        name,
        singlesMs,
        batchMs,
        singlesMs / batchMs);
  }

  private static int keysFor(int bytes) {
    return Math.min(MAX_KEYS, WORKING_SET_BYTES / bytes);
  }

  private static Map<String, IntConsumer> contenders(
      TensorStore mapped, TensorStore tcp, IMap<String, byte[]> map, int bytes) {
    byte[] value = StoreBehaviour.randomBytes(bytes, 1);
    RegisteredBuffer buffer = mapped.register(Arena.ofAuto().allocate(bytes, 64));
    MemorySegment sources = Arena.ofAuto().allocate((long) bytes * keysFor(bytes), 64);
    IntFunction<String> key = i -> bytes + "/" + i;
    for (int i = 0; i < keysFor(bytes); i++) {
      mapped.put(key.apply(i), value);
      mapped.put("first" + key.apply(i), value);
      map.set(key.apply(i), value);
    }
    for (TensorStore store : List.of(mapped, tcp)) {
      buffer.segment().fill((byte) 0);
      if (store.getInto(key.apply(0), buffer).isEmpty()
          || buffer.segment().mismatch(MemorySegment.ofArray(value)) != -1) {
        throw new AssertionError("A value came back wrong.");
      }
    }
    // This lease has run out by the next read, so each read of these keys takes a new one, as a
    // key's first does.
    TensorStore first = mapped.withLease(Duration.ofNanos(1000));
    Map<String, IntConsumer> all = new LinkedHashMap<>();
    all.put(
        "memory copy",
        i -> MemorySegment.copy(sources, (long) i * bytes, buffer.segment(), 0, bytes));
    all.put(
        "`getInto`, mapped, lease still fresh",
        i -> mapped.getInto(key.apply(i), buffer).orElseThrow());
    all.put(
        "`getInto`, mapped, as a key's first read",
        i -> first.getInto("first" + key.apply(i), buffer).orElseThrow());
    all.put("`getInto`, TCP", i -> tcp.getInto(key.apply(i), buffer).orElseThrow());
    all.put("`IMap.get`", i -> Objects.requireNonNull(map.get(key.apply(i))));
    all.put("`upsert`, mapped", i -> mapped.upsert("put" + key.apply(i), value));
    all.put("`upsert`, TCP", i -> tcp.upsert("put" + key.apply(i), value));
    all.put(
        "`upsert`, mapped, 2 replicas",
        i -> mapped.withReplicas(2).upsert("put" + key.apply(i), value));
    all.put("`IMap.set`, with its backup", i -> map.set(key.apply(i), value));
    return all;
  }

  private static Map<String, Double> measure(Map<String, IntConsumer> contenders, int keys) {
    Map<String, List<Double>> turns = new LinkedHashMap<>();
    // All the JVMs must warm up, so the first half of the turns do not count.
    for (int turn = -TURNS; turn < TURNS; turn++) {
      for (Map.Entry<String, IntConsumer> contender : contenders.entrySet()) {
        long startNs = System.nanoTime();
        int calls = 0;
        while (calls < 2 || System.nanoTime() - startNs < TURN_NS) {
          contender.getValue().accept(calls++ % keys);
        }
        if (turn >= 0) {
          turns
              .computeIfAbsent(contender.getKey(), _ -> new ArrayList<>())
              .add((System.nanoTime() - startNs) / 1e3 / calls);
        }
      }
    }
    Map<String, Double> medians = new LinkedHashMap<>();
    turns.forEach((name, all) -> medians.put(name, all.stream().sorted().toList().get(TURNS / 2)));
    return medians;
  }
}
