package io.muster.store.index;

import io.muster.core.internal.Durations;
import io.muster.core.internal.Log;
import io.muster.store.net.ConnectionPool;
import io.muster.store.net.ConnectionPools;
import io.muster.store.net.RetryDeadline;
import io.muster.store.net.Timeouts;
import io.muster.transport.control.EventLoop;
import io.muster.transport.wire.Encoder;
import java.io.IOException;
import java.net.ConnectException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.SocketTimeoutException;
import java.net.UnknownHostException;
import java.time.Duration;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Takes a client's requests to the member that answers them, which is normally the leader, and
 * repeats them until one does. Thread-safe.
 *
 * <p>It keeps to the store that it first found. Only when every member of that store has gone does
 * it accept another at the same addresses, as after a restart.
 */
final class LeaderLink implements AutoCloseable {
  /**
   * A request's reply.
   *
   * @param wasInDoubt whether an earlier attempt may have taken effect in the store that replied
   */
  record Result(IndexReply reply, boolean wasInDoubt) {}

  /**
   * The store that this link keeps to.
   *
   * @param first the member to ask first, which is the last that answered unless it has failed
   *     since
   */
  private record Binding(long store, List<InetSocketAddress> members, InetSocketAddress first) {}

  private final List<String> addresses;
  private final ConnectionPools pools;
  private volatile @Nullable Binding binding;

  /** The id of the last store that answered, or zero. */
  private final AtomicLong lastStore = new AtomicLong();

  /** The address from which this process last reached a member. */
  private volatile InetAddress localAddress = InetAddress.getLoopbackAddress();

  /** Whether a request gives up once the store has gone, rather than wait for a new one. */
  private volatile boolean closing;

  LeaderLink(EventLoop loop, List<String> addresses) {
    this.addresses = addresses;
    pools = new ConnectionPools(loop);
  }

  InetAddress localAddress() {
    return localAddress;
  }

  /**
   * Sends a request until it is answered.
   *
   * @param isWrite whether the exception for a timeout should say if it may have taken effect
   */
  Result call(IndexRequest kind, Encoder body, Duration timeout, boolean isWrite) {
    return new Attempts(kind, body, timeout, isWrite).run();
  }

  /** The attempts at one request. They go round all known addresses, and pause after each round. */
  private final class Attempts {
    private final IndexRequest kind;
    private final Encoder body;
    private final Duration timeout;
    private final boolean isWrite;
    private final RetryDeadline deadline;

    /** The members that nodes have named in this round. */
    private final Set<InetSocketAddress> hints = new LinkedHashSet<>();

    private final Set<InetSocketAddress> tried = new HashSet<>();

    /** The addresses at which this round has found that there is no member of the store. */
    private final Set<InetSocketAddress> gone = new HashSet<>();

    /** The stores in which an attempt may have taken effect. */
    private final Set<Long> inDoubt = new HashSet<>();

    /** The last reason that a node gave for refusing. */
    private @Nullable String refusal;

    private @Nullable IOException failure;

    /** The last address that has been silent, unlike one that refuses connections. */
    private @Nullable InetSocketAddress silent;

    Attempts(IndexRequest kind, Encoder body, Duration timeout, boolean isWrite) {
      this.kind = kind;
      this.body = body;
      this.timeout = timeout;
      this.isWrite = isWrite;
      deadline = new RetryDeadline(timeout);
    }

    Result run() {
      while (true) {
        Binding bound = binding;
        InetSocketAddress address = next(bound);
        IndexReply reply =
            address == null ? null : attempt(address, bound == null ? 0 : bound.store);
        if (reply != null && reply.isAnswered()) {
          return new Result(reply, inDoubt.contains(reply.store()));
        }
        if (address == null) {
          endRound(bound);
        }
        if (deadline.hasPassed() || (closing && binding == null)) {
          throw deadline.timedOut(problem(), failure);
        }
      }
    }

    private @Nullable InetSocketAddress next(@Nullable Binding bound) {
      if (bound != null && tried.add(bound.first)) {
        return bound.first;
      }
      for (InetSocketAddress address : bound == null ? hints : union(hints, bound.members)) {
        if (tried.add(address)) {
          return address;
        }
      }
      for (String name : addresses) {
        try {
          InetSocketAddress address = ConnectionPool.resolve(name);
          if (tried.add(address)) {
            return address;
          }
        } catch (UnknownHostException e) {
          failure = e;
        }
      }
      return null;
    }

    private static List<InetSocketAddress> union(
        Set<InetSocketAddress> some, List<InetSocketAddress> more) {
      return Stream.concat(some.stream(), more.stream()).toList();
    }

    private @Nullable IndexReply attempt(InetSocketAddress address, long store) {
      boolean doubtedBefore = inDoubt.contains(store);
      try {
        IndexReply reply =
            pools
                .to(address)
                .call(
                    Timeouts.min(timeout, Timeouts.REQUEST),
                    connection -> {
                      inDoubt.add(store);
                      if (store == 0) {
                        localAddress = connection.localAddress();
                      }
                      return IndexReply.decode(
                          connection.request(Encoder.of(kind).putLong(store).append(body)));
                    });
        if (!doubtedBefore && reply.status() != IndexReply.Status.UNCONFIRMED) {
          inDoubt.remove(store);
        }
        learn(address, store, reply);
        return reply;
      } catch (IOException e) {
        failure = e;
        if (e instanceof ConnectException) {
          gone.add(address);
        } else if (e instanceof SocketTimeoutException) {
          silent = address;
        }
        moveOnFrom(address);
        return null;
      }
    }

    /** A silent member can use up a short timeout, so the next request must start at another. */
    private void moveOnFrom(InetSocketAddress failed) {
      Binding bound = binding;
      if (bound != null && bound.first.equals(failed)) {
        List<InetSocketAddress> members = bound.members;
        binding =
            new Binding(
                bound.store, members, members.get((members.indexOf(failed) + 1) % members.size()));
      }
    }

    private void learn(InetSocketAddress address, long expected, IndexReply reply) {
      if (reply.isAnswered()) {
        binding = new Binding(reply.store(), reply.members(), address);
        noteStore(reply.store());
        return;
      }
      hints.addAll(reply.members());
      if (expected != 0 && reply.store() != expected) {
        gone.add(address);
      }
      refusal = reply.body().length == 0 ? refusal : reply.reason();
    }

    private void endRound(@Nullable Binding bound) {
      if (bound != null && gone.containsAll(bound.members) && bound.equals(binding)) {
        binding = null;
      }
      hints.clear();
      tried.clear();
      gone.clear();
      deadline.pause();
    }

    private String problem() {
      String problem = refusal != null ? refusal : whyNoneAnswers();
      return isWrite && !inDoubt.isEmpty()
          ? problem + " The change may or may not have been made."
          : problem;
    }

    private String whyNoneAnswers() {
      String none = "no store answers at " + String.join(", ", addresses);
      if (silent != null) {
        return "%s, and %s is silent. Its node may be paused or cut off, which other nodes take %s to decide. Try again, or check that host."
            .formatted(
                none, ConnectionPool.format(silent), Durations.format(Timeouts.FAILURE.toNanos()));
      }
      return "%s%s. Start one with `muster store serve`, or check the address."
          .formatted(none, failure == null ? "" : " (" + failure.getMessage() + ")");
    }
  }

  private void noteStore(long store) {
    long before = lastStore.get();
    if (before != store && lastStore.compareAndSet(before, store) && before != 0) {
      Log.warn(
          "The store at %s has started again, without its earlier values."
              .formatted(String.join(", ", addresses)));
    }
  }

  void beginClosing() {
    closing = true;
  }

  /** Ends all requests with an {@link IllegalStateException}. */
  @Override
  public void close() {
    pools.close();
  }
}
