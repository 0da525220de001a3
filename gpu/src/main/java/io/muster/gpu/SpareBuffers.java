package io.muster.gpu;

import io.muster.core.MusterException;
import io.muster.core.internal.Log;
import io.muster.core.internal.Threads;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.function.IntSupplier;
import org.jspecify.annotations.Nullable;

/**
 * The allocations and mappings of one GPU that Muster has finished with. They are kept for its next
 * use.
 *
 * <p>To free one, CUDA may first wait for all that the program has queued on the device, and the
 * driver then holds up the calls of other threads too. A recovery or a time-out must not wait for
 * that. So they are freed only when a rank closes, when the device is full, or when they have grown
 * beyond a limit, and then on a thread that lives only while there is something to free.
 */
final class SpareBuffers {
  private static final long MAX_BYTES = 1L << 30;

  /** A buffer, and the call that frees it. */
  private record Spare(Object buffer, long bytes, String function, IntSupplier free) {}

  private final Context context;
  private final ExecutorService thread;
  private final Map<Object, Deque<Spare>> byKey = new HashMap<>();
  private long bytes;

  SpareBuffers(Context context) {
    this.context = context;
    ThreadFactory factory = task -> Threads.daemon("gpu-free", task);
    thread =
        new ThreadPoolExecutor(
            0, 1, 1, TimeUnit.MILLISECONDS, new LinkedBlockingQueue<>(), factory);
  }

  /** Keeps a buffer on which no copy is under way, for whoever asks for an equal key. */
  synchronized void keep(
      Object key, Object buffer, long length, String function, IntSupplier free) {
    byKey
        .computeIfAbsent(key, _ -> new ArrayDeque<>())
        .push(new Spare(buffer, length, function, free));
    bytes += length;
    if (bytes > MAX_BYTES) {
      var _ = freeAll();
    }
  }

  synchronized <T> @Nullable T take(Object key, Class<T> type) {
    Deque<Spare> spares = byKey.get(key);
    Spare spare = spares == null ? null : spares.poll();
    bytes -= spare == null ? 0 : spare.bytes;
    return spare == null ? null : type.cast(spare.buffer);
  }

  /** Starts to free them all. The future completes when that is done. */
  synchronized CompletableFuture<Void> freeAll() {
    List<Spare> all = byKey.values().stream().flatMap(Deque::stream).toList();
    byKey.clear();
    bytes = 0;
    return CompletableFuture.runAsync(() -> all.forEach(this::free), thread);
  }

  /** A failure is only logged, since nothing can fix it. */
  private void free(Spare spare) {
    try {
      context.call(spare.function, spare.free);
    } catch (MusterException e) {
      Log.warn(String.valueOf(e.getMessage()));
    }
  }
}
