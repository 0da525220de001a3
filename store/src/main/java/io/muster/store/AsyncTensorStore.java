package io.muster.store;

import static java.util.Objects.requireNonNull;

import io.muster.core.Tensor;
import io.muster.core.memory.Memory;
import io.muster.core.memory.StreamEvent;
import io.muster.core.memory.Tensors;
import io.muster.store.client.CallExecutor;
import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The calls of {@link TensorStore}, which documents them, returning futures. Up to 16 run at once,
 * in any order, and any number of waits beside them. Whatever a call would throw completes its
 * future. Until then, the program must leave the call's arguments as they are.
 */
public final class AsyncTensorStore {
  private final TensorStore store;
  private final CallExecutor executor;

  AsyncTensorStore(TensorStore store, CallExecutor executor) {
    this.store = store;
    this.executor = executor;
  }

  public CompletableFuture<Boolean> put(String key, byte[] value) {
    return executor.start(() -> store.put(key, value));
  }

  public CompletableFuture<List<Boolean>> put(List<String> keys, List<byte[]> values) {
    return executor.start(() -> store.put(keys, values));
  }

  public CompletableFuture<@Nullable Void> upsert(String key, byte[] value) {
    return run(() -> store.upsert(key, value));
  }

  public CompletableFuture<@Nullable Void> upsert(List<String> keys, List<byte[]> values) {
    return run(() -> store.upsert(keys, values));
  }

  public CompletableFuture<Optional<byte[]>> get(String key) {
    return executor.start(() -> store.get(key));
  }

  public CompletableFuture<List<Optional<byte[]>>> get(List<String> keys) {
    return executor.start(() -> store.get(keys));
  }

  public CompletableFuture<Boolean> putTensor(String key, Tensor tensor) {
    return startAfterQueuedWork(tensor, () -> store.putTensor(key, tensor));
  }

  public CompletableFuture<List<Boolean>> putTensor(List<String> keys, List<Tensor> tensors) {
    return startAfterQueuedWork(tensors, () -> store.putTensor(keys, tensors));
  }

  public CompletableFuture<@Nullable Void> upsertTensor(String key, Tensor tensor) {
    return startAfterQueuedWork(
        tensor,
        () -> {
          store.upsertTensor(key, tensor);
          return null;
        });
  }

  public CompletableFuture<@Nullable Void> upsertTensor(List<String> keys, List<Tensor> tensors) {
    return startAfterQueuedWork(
        tensors,
        () -> {
          store.upsertTensor(keys, tensors);
          return null;
        });
  }

  public CompletableFuture<Optional<Tensor>> getTensor(String key) {
    return executor.start(() -> store.getTensor(key));
  }

  public CompletableFuture<List<Optional<Tensor>>> getTensor(List<String> keys) {
    return executor.start(() -> store.getTensor(keys));
  }

  public CompletableFuture<OptionalLong> getInto(String key, RegisteredBuffer buffer) {
    return executor.start(() -> store.getInto(key, buffer));
  }

  public CompletableFuture<List<OptionalLong>> getInto(
      List<String> keys, List<RegisteredBuffer> buffers) {
    return executor.start(() -> store.getInto(keys, buffers));
  }

  public CompletableFuture<Optional<Tensor>> getTensorInto(String key, RegisteredBuffer buffer) {
    return executor.start(() -> store.getTensorInto(key, buffer));
  }

  public CompletableFuture<List<Optional<Tensor>>> getTensorInto(
      List<String> keys, List<RegisteredBuffer> buffers) {
    return executor.start(() -> store.getTensorInto(keys, buffers));
  }

  public CompletableFuture<Boolean> putFrom(String key, RegisteredBuffer buffer) {
    return executor.start(() -> store.putFrom(key, buffer));
  }

  public CompletableFuture<List<Boolean>> putFrom(
      List<String> keys, List<RegisteredBuffer> buffers) {
    return executor.start(() -> store.putFrom(keys, buffers));
  }

  public CompletableFuture<Boolean> putTensorFrom(String key, RegisteredBuffer buffer) {
    return executor.start(() -> store.putTensorFrom(key, buffer));
  }

  public CompletableFuture<List<Boolean>> putTensorFrom(
      List<String> keys, List<RegisteredBuffer> buffers) {
    return executor.start(() -> store.putTensorFrom(keys, buffers));
  }

  public CompletableFuture<Boolean> putShards(String key, Tensor tensor, int ranks, int dimension) {
    return startAfterQueuedWork(tensor, () -> store.putShards(key, tensor, ranks, dimension));
  }

  public CompletableFuture<List<Boolean>> putShards(
      List<String> keys, List<Tensor> tensors, int ranks, int dimension) {
    return startAfterQueuedWork(tensors, () -> store.putShards(keys, tensors, ranks, dimension));
  }

  public CompletableFuture<@Nullable Void> upsertShards(
      String key, Tensor tensor, int ranks, int dimension) {
    return startAfterQueuedWork(
        tensor,
        () -> {
          store.upsertShards(key, tensor, ranks, dimension);
          return null;
        });
  }

  public CompletableFuture<@Nullable Void> upsertShards(
      List<String> keys, List<Tensor> tensors, int ranks, int dimension) {
    return startAfterQueuedWork(
        tensors,
        () -> {
          store.upsertShards(keys, tensors, ranks, dimension);
          return null;
        });
  }

  public CompletableFuture<Optional<Tensor>> getShard(String key, int rank) {
    return executor.start(() -> store.getShard(key, rank));
  }

  public CompletableFuture<List<Optional<Tensor>>> getShard(List<String> keys, int rank) {
    return executor.start(() -> store.getShard(keys, rank));
  }

  public CompletableFuture<Optional<Tensor>> getShardInto(
      String key, int rank, RegisteredBuffer buffer) {
    return executor.start(() -> store.getShardInto(key, rank, buffer));
  }

  public CompletableFuture<List<Optional<Tensor>>> getShardInto(
      List<String> keys, int rank, List<RegisteredBuffer> buffers) {
    return executor.start(() -> store.getShardInto(keys, rank, buffers));
  }

  public CompletableFuture<Boolean> putRows(
      String key, List<? extends @Nullable Map<String, ?>> rows) {
    return startAfterQueuedWork(rows, () -> store.putRows(key, rows));
  }

  public CompletableFuture<@Nullable Void> upsertRows(
      String key, List<? extends @Nullable Map<String, ?>> rows) {
    return startAfterQueuedWork(
        rows,
        () -> {
          store.upsertRows(key, rows);
          return null;
        });
  }

  public CompletableFuture<Optional<List<@Nullable Map<String, @Nullable Object>>>> getRows(
      String key) {
    return executor.start(() -> store.getRows(key));
  }

  public CompletableFuture<Optional<List<@Nullable Map<String, @Nullable Object>>>> getRows(
      String key, @Nullable Collection<String> fields, @Nullable List<Integer> rows) {
    return executor.start(() -> store.getRows(key, fields, rows));
  }

  public CompletableFuture<Long> publish(String name, Map<String, Tensor> tensors) {
    return startAfterQueuedWork(tensors, () -> store.publish(name, tensors));
  }

  public CompletableFuture<Optional<PublishedVersion>> awaitVersion(
      String name, long after, Duration timeout) {
    CompletableFuture<Optional<PublishedVersion>> result = new CompletableFuture<>();
    var _ =
        executor
            .startWaiting(() -> store.awaitVersion(name, after, timeout))
            .whenComplete(
                (version, failure) -> {
                  if (failure != null) {
                    result.completeExceptionally(failure);
                  } else if (!result.complete(version)) {
                    version.ifPresent(PublishedVersion::close); // The caller has given up on it.
                  }
                });
    return result;
  }

  public CompletableFuture<Boolean> await(String key, Duration timeout) {
    return executor.startWaiting(() -> store.await(key, timeout));
  }

  public CompletableFuture<Boolean> exists(String key) {
    return executor.start(() -> store.exists(key));
  }

  public CompletableFuture<List<Boolean>> exists(List<String> keys) {
    return executor.start(() -> store.exists(keys));
  }

  public CompletableFuture<OptionalLong> size(String key) {
    return executor.start(() -> store.size(key));
  }

  public CompletableFuture<List<OptionalLong>> size(List<String> keys) {
    return executor.start(() -> store.size(keys));
  }

  public CompletableFuture<Boolean> pin(String key) {
    return executor.start(() -> store.pin(key));
  }

  public CompletableFuture<Boolean> unpin(String key) {
    return executor.start(() -> store.unpin(key));
  }

  public CompletableFuture<Removal> remove(String key) {
    return executor.start(() -> store.remove(key));
  }

  public CompletableFuture<List<Removal>> remove(List<String> keys) {
    return executor.start(() -> store.remove(keys));
  }

  public CompletableFuture<Long> removeAll() {
    return executor.start(() -> store.removeAll());
  }

  public CompletableFuture<Long> removeMatching(String regex) {
    return executor.start(() -> store.removeMatching(regex));
  }

  public CompletableFuture<Integer> copies(String key) {
    return executor.start(() -> store.copies(key));
  }

  public CompletableFuture<StoreStats> stats() {
    return executor.start(store::stats);
  }

  private CompletableFuture<@Nullable Void> run(Runnable call) {
    return executor.<@Nullable Void>start(
        () -> {
          call.run();
          return null;
        });
  }

  /**
   * Starts a call behind the work that is queued on its GPU tensors. Only this thread can find that
   * on a per-thread default stream.
   */
  private <T extends @Nullable Object> CompletableFuture<T> startAfterQueuedWork(
      @Nullable Object values, Supplier<T> call) {
    List<StreamEvent> events =
        tensorsIn(values).filter(Tensor::isDevice).flatMap(AsyncTensorStore::mark).toList();
    return executor.start(
        () -> {
          events.forEach(StreamEvent::await);
          events.forEach(StreamEvent::close);
          return call.get();
        });
  }

  private static Stream<Tensor> tensorsIn(@Nullable Object value) {
    return switch (value) {
      case Tensor tensor -> Stream.of(tensor);
      case Collection<?> all -> all.stream().flatMap(AsyncTensorStore::tensorsIn);
      case Map<?, ?> byName ->
          byName.values().stream().filter(Tensor.class::isInstance).map(Tensor.class::cast);
      case null, default -> Stream.empty();
    };
  }

  private static Stream<StreamEvent> mark(Tensor tensor) {
    try {
      Memory memory = Tensors.readable(tensor);
      return Stream.of(requireNonNull(memory.device()).mark(List.of(memory)));
    } catch (IllegalArgumentException closed) {
      return Stream.empty(); // The call itself reports that, through its future.
    }
  }
}
