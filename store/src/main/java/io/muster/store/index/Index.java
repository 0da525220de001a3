package io.muster.store.index;

import static java.util.Objects.requireNonNull;

import com.hazelcast.core.HazelcastException;
import com.hazelcast.map.IMap;
import io.muster.core.MusterException;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import io.muster.transport.wire.Wire;
import io.muster.transport.wire.WireException;
import java.net.InetAddress;
import java.time.Duration;
import java.util.Arrays;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * The store's metadata in Hazelcast: an entry for each key, and the list of nodes. A call that
 * fails because a Hazelcast member has died is retried until the timeout.
 */
public final class Index {
  /** An entry before and after an update. They are equal if it changed nothing. */
  public record Change(@Nullable Entry before, @Nullable Entry after) {}

  /**
   * Computes a new entry from the current one; null means no entry. A failed compare-and-set calls
   * it again, possibly on its own earlier result.
   */
  public interface Update {
    @Nullable Entry apply(@Nullable Entry entry);
  }

  private final HazelcastSession hazelcast;
  private final Duration timeout;
  private final IMap<String, byte[]> entries;
  private final IMap<Long, byte[]> nodes;
  private volatile boolean closed;

  /** Waits until the cluster answers. */
  public Index(HazelcastSession hazelcast, Duration timeout) {
    this.hazelcast = hazelcast;
    this.timeout = timeout;
    entries = call(() -> hazelcast.map("entries"));
    nodes = call(() -> hazelcast.map("nodes"));
  }

  /** Starts a record with the version of the protocol, which {@link #decode} checks. */
  static Encoder newEncoder() {
    return new Encoder().putLong(Wire.greeting());
  }

  private static <T> T decode(byte[] bytes, Function<Decoder, T> decoder) {
    try {
      Decoder in = new Decoder(bytes);
      Wire.checkGreeting(in.getLong());
      return decoder.apply(in);
    } catch (WireException e) {
      throw new MusterException(
          "The store's index was written by something other than this Muster: %s."
              .formatted(e.getMessage()),
          e);
    }
  }

  /**
   * Calls Hazelcast, with retries. An interrupt would fail the call, so it is put off until the
   * end.
   */
  private <T extends @Nullable Object> T call(Supplier<T> call) {
    RetryDeadline deadline = new RetryDeadline(timeout);
    while (true) {
      try (var _ = DeferredInterrupt.begin()) {
        return call.get();
      } catch (HazelcastException | IllegalStateException e) {
        if (closed) {
          throw new IllegalStateException("The store is closed.", e);
        }
        deadline.pauseOrThrow(
            "no store answers at %s. Start one with `muster store serve`, or check the address."
                .formatted(hazelcast.addresses()),
            e);
      }
    }
  }

  public @Nullable Entry get(String key) {
    byte[] bytes = this.<byte @Nullable []>call(() -> entries.get(key));
    return bytes == null ? null : decode(bytes, Entry::decode);
  }

  /** Returns the entries of those keys that have one. */
  public Map<String, Entry> getAll(Collection<String> keys) {
    Map<String, Entry> found = new HashMap<>();
    call(() -> entries.getAll(Set.copyOf(keys)))
        .forEach((key, bytes) -> found.put(key, decode(bytes, Entry::decode)));
    return found;
  }

  public List<String> keys() {
    return call(() -> List.copyOf(entries.keySet()));
  }

  public long size() {
    return call(entries::size);
  }

  /** Changes an entry atomically. Null stands for none. */
  public Change update(String key, Update update) {
    return update(key, get(key), update);
  }

  /** Changes an entry atomically, starting from a recent read of it, which saves a round trip. */
  public Change update(String key, @Nullable Entry known, Update update) {
    for (Entry before = known; ; ) {
      Entry expected = before;
      Entry after = update.apply(before);
      AtomicInteger tries = new AtomicInteger();
      Supplier<Boolean> swap =
          () -> {
            tries.incrementAndGet();
            return swap(key, expected, after);
          };
      if (Objects.equals(before, after) || call(swap)) {
        return new Change(before, after);
      }
      before = get(key);
      // A compare-and-set whose answer was lost may have succeeded. If the key now has another
      // put's value, we count ours as applied and then overwritten: applying it again could undo
      // that later put.
      if (tries.get() > 1 && expected != null && !Entry.areSame(before, expected)) {
        return new Change(expected, after);
      }
    }
  }

  private boolean swap(String key, @Nullable Entry before, @Nullable Entry after) {
    if (before == null) {
      return entries.putIfAbsent(key, requireNonNull(after).encode()) == null;
    }
    return after == null
        ? entries.remove(key, before.encode())
        : entries.replace(key, before.encode(), after.encode());
  }

  public List<NodeInfo> nodes() {
    return call(() -> List.copyOf(nodes.values())).stream()
        .map(bytes -> decode(bytes, NodeInfo::decode))
        .toList();
  }

  /** Adds a node to the list, or updates its record. Writes nothing if the record is unchanged. */
  public void register(NodeInfo info) {
    byte[] bytes = info.encode();
    if (!call(() -> Arrays.equals(nodes.get(info.id()), bytes))) {
      var _ = this.<byte @Nullable []>call(() -> nodes.put(info.id(), bytes));
    }
  }

  public void unregister(NodeInfo info) {
    var _ = call(() -> nodes.remove(info.id(), info.encode()));
  }

  /** Returns the address from which this process reaches the cluster. */
  public InetAddress localAddress() {
    return call(hazelcast::localAddress);
  }

  /** Makes calls fail at their next error, rather than retry. */
  public void close() {
    closed = true;
  }
}
