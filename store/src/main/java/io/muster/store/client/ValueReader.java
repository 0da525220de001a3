package io.muster.store.client;

import io.muster.core.MusterException;
import io.muster.core.internal.Durations;
import io.muster.store.data.NodeLink;
import io.muster.store.data.Payload;
import io.muster.store.index.Entry;
import io.muster.store.index.Index;
import io.muster.store.index.ReplicaRef;
import io.muster.store.index.RetryDeadline;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.BiFunction;
import org.jspecify.annotations.Nullable;

/** Reads a value from its nearest copy, and falls back to the other copies. Thread-safe. */
public record ValueReader(Index index, NodeLinks nodes, Duration timeout) {
  /**
   * Aborts the read of one copy. The cause is the I/O error, or null if the node has freed the
   * copy.
   */
  private static final class CopyUnavailable extends RuntimeException {
    CopyUnavailable(@Nullable IOException cause) {
      super(null, cause, false, false);
    }
  }

  /** Takes a lease on the key's value, and returns the result of decoding it. */
  public <T> Optional<T> read(String key, Duration lease, BiFunction<Entry, Payload, T> decode) {
    long leaseUs = Durations.toNanos(lease) / 1000;
    return read(key, entry -> entry == null ? null : entry.leased(leaseUs), decode);
  }

  /**
   * Applies an update to the key's entry, and returns the result of decoding its value. A read from
   * the payload either gives the right bytes or aborts {@code decode}. That is then run again on
   * another copy, or on the value that has replaced this one.
   */
  public <T> Optional<T> read(
      String key, Index.Update touch, BiFunction<Entry, Payload, T> decode) {
    RetryDeadline deadline = new RetryDeadline(timeout);
    for (Entry entry; (entry = index.update(key, touch).after()) != null; ) {
      String problem = null;
      for (ReplicaRef copy : nearestFirst(entry)) {
        NodeLink link = nodes.linkTo(copy);
        if (link == null) {
          continue;
        }
        try {
          return Optional.of(decode.apply(entry, bytesOf(entry, link, copy)));
        } catch (CopyUnavailable lost) {
          problem = onUnavailable(key, link, copy, lost.getCause());
        }
      }
      if (problem != null) {
        deadline.pauseOrThrow(problem, null);
      } else if (nodes.copiesOf(index.get(key)) == 0) {
        break;
      }
    }
    return Optional.empty();
  }

  private List<ReplicaRef> nearestFirst(Entry entry) {
    List<ReplicaRef> near = new ArrayList<>();
    List<ReplicaRef> far = new ArrayList<>();
    for (ReplicaRef copy : entry.copies()) {
      NodeLink link = nodes.linkTo(copy);
      (link != null && link.isMapped() ? near : far).add(copy);
    }
    Collections.shuffle(far, ThreadLocalRandom.current());
    near.addAll(far);
    return near;
  }

  private static Payload bytesOf(Entry entry, NodeLink link, ReplicaRef copy) {
    if (entry.size() < 0 || entry.size() > link.info().capacity()) {
      throw new MusterException(
          "The index has a value of %d bytes on %s, which cannot hold that."
              .formatted(entry.size(), link.info()));
    }
    return new Payload(
        entry.size(),
        (offset, target) -> {
          try {
            if (!link.read(copy, offset, target)) {
              throw new CopyUnavailable(null);
            }
          } catch (IOException e) {
            throw new CopyUnavailable(e);
          }
        });
  }

  /**
   * Returns why a copy could not be read. A copy that its node has freed is removed from the index.
   * One whose node did not answer stays there, because the fault may lie with this process.
   */
  private String onUnavailable(
      String key, NodeLink link, ReplicaRef copy, @Nullable Throwable cause) {
    if (cause != null) {
      return "cannot read from %s (%s).".formatted(link.info(), cause.getMessage());
    }
    index.update(key, entry -> entry == null ? null : entry.without(copy::equals));
    return "\"" + key + "\" is replaced faster than it can be read. Take a longer lease.";
  }
}
