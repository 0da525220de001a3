package io.muster.tests.store;

import com.hazelcast.map.IMap;
import io.muster.store.RegisteredBuffer;
import io.muster.store.TensorStore;
import io.muster.store.index.HazelcastSession;
import io.muster.store.index.Index;
import io.muster.transport.host.ShmDirectory;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.function.IntConsumer;
import java.util.function.IntFunction;

/**
 * Times a client of three nodes in other processes, beside Hazelcast's own map on those nodes and a
 * plain copy. The contenders take turns, and a figure is the median of their turns.
 */
public final class StoreBench {
  private static final int TURNS = 7;
  private static final long TURN_NS = 400_000_000;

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
        HazelcastSession hazelcast = HazelcastSession.client(List.of(nodes.addresses.split(",")))) {
      var _ = new Index(hazelcast, Duration.ofSeconds(30)); // Waits for the connection.
      Map<String, StringBuilder> table = new LinkedHashMap<>();
      for (int bytes : new int[] {1 << 10, 1 << 20, 64 << 20}) {
        measure(contenders(mapped, tcp, hazelcast.map("bench"), bytes), keysFor(bytes))
            .forEach(
                (name, us) ->
                    table
                        .computeIfAbsent(name, _ -> new StringBuilder())
                        .append(String.format(Locale.ROOT, " %,.1f |", us)));
        hazelcast.map("bench").clear();
      }
      System.out.println("| microseconds | 1 KiB | 1 MiB | 64 MiB |\n|---|---|---|---|");
      table.forEach((name, row) -> System.out.println("| " + name + " |" + row));
    } finally {
      ShmDirectory.delete(folder);
      ShmDirectory.sweep();
    }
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
      map.set(key.apply(i), value);
    }
    for (TensorStore store : List.of(mapped, tcp)) {
      buffer.segment().fill((byte) 0);
      if (store.getInto(key.apply(0), buffer).isEmpty()
          || buffer.segment().mismatch(MemorySegment.ofArray(value)) != -1) {
        throw new AssertionError("A value came back wrong.");
      }
    }
    // A lease of zero is written to the index by every read, as any lease is by a key's first.
    TensorStore first = mapped.withLease(Duration.ZERO);
    Map<String, IntConsumer> all = new LinkedHashMap<>();
    all.put(
        "memory copy",
        i -> MemorySegment.copy(sources, (long) i * bytes, buffer.segment(), 0, bytes));
    all.put(
        "`getInto`, mapped, lease still fresh",
        i -> mapped.getInto(key.apply(i), buffer).orElseThrow());
    all.put(
        "`getInto`, mapped, writing a lease each time",
        i -> first.getInto(key.apply(i), buffer).orElseThrow());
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
    // Four JVMs must warm up, so the first half of the turns do not count.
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
