package io.muster.tests.store;

import io.muster.core.DType;
import io.muster.core.MusterException;
import io.muster.core.OperationTimeoutException;
import io.muster.core.Tensor;
import io.muster.core.internal.Threads;
import io.muster.store.PublishedVersion;
import io.muster.store.RegisteredBuffer;
import io.muster.store.Removal;
import io.muster.store.StoreOptions;
import io.muster.store.TensorStore;
import io.muster.store.index.Index;
import io.muster.store.index.IndexCounts;
import io.muster.tests.store.StoreHistory.Action;
import io.muster.transport.control.EventLoop;
import io.muster.transport.wire.Secret;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.PrintStream;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.LongSupplier;
import java.util.stream.Stream;

/**
 * A client of {@link StoreChaos}, which writes and reads at random and records each call. A value
 * is its write's id, over and over. Usage: {@code HISTORY SEED NODES [large]}.
 */
final class StoreChaosClient {
  private static final String MODEL = "model";
  private static final int WRITES_AFTER_FAILURE = 100;

  private final TensorStore store;
  private final PrintStream history;
  private final Random random;
  private final int nodes;
  private final MemorySegment memory = Arena.ofAuto().allocate(12 << 20, 64);
  private final RegisteredBuffer buffer;
  private int acknowledged;

  /** What {@link #acknowledged} was when a call last failed. */
  private int acknowledgedAtFailure = -WRITES_AFTER_FAILURE;

  private StoreChaosClient(TensorStore store, PrintStream history, long seed, int nodes) {
    this.store = store;
    this.history = history;
    this.nodes = nodes;
    random = new Random(seed);
    buffer = store.register(memory);
  }

  public static void main(String[] args) throws IOException {
    PrintStream history =
        new PrintStream(new FileOutputStream(args[0], true), true, StandardCharsets.UTF_8);
    StoreOptions options =
        StoreOptions.fromEnvironment().toBuilder()
            .lease(Duration.ZERO)
            .timeout(Duration.ofMillis(StoreHosts.FAILURE_TIMEOUT_MS))
            .build();
    TensorStore store = TensorStore.connect(options);
    StoreChaosClient client =
        new StoreChaosClient(store, history, Long.parseLong(args[1]), Integer.parseInt(args[2]));
    if (args.length > 3) {
      while (true) {
        client.writeLarge();
      }
    }
    Thread.ofPlatform().daemon().start(() -> sampleCounts(options, history));
    while (true) {
      client.step();
      Threads.pause(Duration.ofMillis(2));
    }
  }

  /** Records the counts of {@code stats()}, with the id of the store that they belong to. */
  private static void sampleCounts(StoreOptions options, PrintStream history) {
    Index index =
        new Index(
            new EventLoop(Secret.from(Secret.Realm.STORE, System.getenv())),
            options.addresses(),
            options.timeout());
    while (true) {
      try {
        long startNs = System.nanoTime();
        IndexCounts counts = index.counts();
        history.println(
            "counts %d %d %d %d %d"
                .formatted(
                    startNs, System.nanoTime(), counts.store(), counts.evicted(), counts.lost()));
      } catch (OperationTimeoutException e) {
        // The next sample will do.
      }
      Threads.pause(Duration.ofMillis(50));
    }
  }

  /**
   * Cold keys are seldom written, so that whatever a fault has done to them is there to be read.
   */
  private void step() {
    int choice = random.nextInt(100);
    String small = random.nextBoolean() ? "hot" + random.nextInt(4) : "cold" + random.nextInt(24);
    if (choice < 6) {
      read("large" + random.nextInt(4));
    } else if (choice < 7) {
      write("large" + random.nextInt(4), Action.UPSERT, 4 << 20, 12 << 20);
    } else if (choice < 10) {
      publish();
    } else if (choice < 16) {
      readVersion();
    } else if (random.nextInt(small.startsWith("hot") ? 3 : 12) > 0) {
      read(small);
    } else if (choice < 30) {
      record(
          small,
          Action.REMOVE,
          0,
          () -> store.remove(small) == Removal.LEASED ? StoreHistory.NO_EFFECT : 0);
    } else {
      write(small, choice < 45 ? Action.PUT : Action.UPSERT, 8, 20_000);
    }
  }

  /** Spends much of its time in the copy, where a pause does the most harm. */
  private void writeLarge() {
    long id = random.nextLong(1, Long.MAX_VALUE);
    Tensor tensor = fill(id, memory.byteSize());
    for (int i = 0; i < 20; i++) {
      record(
          "slow",
          Action.UPSERT,
          id,
          () -> {
            store.upsertTensor("slow", tensor);
            return id;
          });
    }
  }

  private Tensor fill(long id, long bytes) {
    MemorySegment part = memory.asSlice(0, bytes & -Long.BYTES);
    part.set(ValueLayout.JAVA_LONG, 0, id);
    for (long done = Long.BYTES; done < part.byteSize(); done *= 2) {
      MemorySegment.copy(part, 0, part, done, Math.min(done, part.byteSize() - done));
    }
    return Tensor.wrap(part, DType.INT64);
  }

  /**
   * After a failure it makes one replica for a while. A write of two waits for a missing node, and
   * the client would then do next to nothing during a fault.
   */
  private TensorStore writer() {
    boolean failedLately = acknowledged - acknowledgedAtFailure < WRITES_AFTER_FAILURE;
    return store.withReplicas(failedLately ? 1 : 1 + random.nextInt(Math.min(nodes, 2)));
  }

  private void write(String key, Action action, int leastBytes, int mostBytes) {
    long id = random.nextLong(1, Long.MAX_VALUE);
    Tensor tensor = fill(id, random.nextInt(leastBytes, mostBytes - 64));
    TensorStore writer = StoreHistory.isPinned(key) ? writer().withPinning() : store;
    record(
        key,
        action,
        id,
        () -> {
          if (action == Action.PUT) {
            return writer.putTensor(key, tensor) ? id : StoreHistory.NO_EFFECT;
          }
          writer.upsertTensor(key, tensor);
          return id;
        });
  }

  private static long idOf(Tensor tensor) {
    MemorySegment bytes = tensor.segment();
    boolean whole =
        bytes.asSlice(Long.BYTES).mismatch(bytes.asSlice(0, bytes.byteSize() - Long.BYTES)) == -1;
    return whole ? tensor.getLong(0) : StoreHistory.MIXED;
  }

  private void read(String key) {
    record(
        key,
        Action.READ,
        0,
        () -> store.getTensorInto(key, buffer).map(StoreChaosClient::idOf).orElse(0L));
  }

  private void publish() {
    long id = random.nextLong(1, Long.MAX_VALUE);
    Tensor tensor = fill(id, 50_000);
    record(
        MODEL,
        Action.UPSERT,
        id,
        () ->
            writer().publish(MODEL, Map.of("a", tensor, "b", tensor, "c", tensor)) > 0
                ? id
                : StoreHistory.MIXED);
  }

  private void readVersion() {
    record(
        MODEL,
        Action.READ,
        0,
        () -> {
          try (PublishedVersion version =
              store.awaitVersion(MODEL, 0, Duration.ZERO).orElse(null)) {
            List<Long> ids =
                version == null
                    ? List.of(0L)
                    : Stream.of("a", "b", "c")
                        .map(version::get)
                        .map(StoreChaosClient::idOf)
                        .distinct()
                        .toList();
            return ids.size() == 1 ? ids.getFirst() : StoreHistory.MIXED;
          }
        });
  }

  /** A call that throws, or in which this process dies, has a beginning and no end. */
  private void record(String key, Action action, long id, LongSupplier call) {
    long startNs = System.nanoTime();
    history.println("begin %s %s %d %d".formatted(key, action, id, startNs));
    try {
      long result = call.getAsLong();
      history.println("end %d %d".formatted(result, System.nanoTime()));
      if (action != Action.READ && ++acknowledged % 5 == 0) {
        System.out.print('.');
        System.out.flush();
      }
    } catch (MusterException e) {
      System.out.println(e);
      acknowledgedAtFailure = acknowledged;
    } catch (IllegalArgumentException notATensor) {
      history.println("end %d %d".formatted(StoreHistory.MIXED, System.nanoTime()));
    }
  }
}
