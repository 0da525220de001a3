package io.muster.testing;

import io.muster.GroupOptions;
import io.muster.ProcessGroup;
import io.muster.core.MusterException;
import io.muster.core.internal.Threads;
import io.muster.spawn.LocalRendezvous;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** One run of ranks on threads. */
final class ThreadRanks {
  private final int size;
  private final Consumer<GroupOptions.Builder> options;
  private final LocalRanks.Body body;
  private final Set<ProcessGroup> groups = ConcurrentHashMap.newKeySet();
  private final AtomicReference<@Nullable Throwable> firstFailure = new AtomicReference<>();

  /** Gets a permit when a rank ends, and one for every rank when any fails. */
  private final Semaphore ended = new Semaphore(0);

  ThreadRanks(int size, Consumer<GroupOptions.Builder> options, LocalRanks.Body body) {
    this.size = size;
    this.options = options;
    this.body = body;
  }

  void run() {
    try (LocalRendezvous rendezvous =
        RankLaunches.rendezvousFor(RankLaunches.optionsOf(size, options))) {
      List<Thread> threads = new ArrayList<>();
      for (int rank = 0; rank < size; rank++) {
        GroupOptions.Builder builder =
            GroupOptions.builder().rank(rank).size(size).rendezvous(rendezvous.uri());
        options.accept(builder);
        GroupOptions own = builder.build();
        threads.add(Threads.daemon("rank-" + rank, () -> runRank(own)));
      }
      threads.forEach(Thread::start);
      awaitEndOrFailure();
      if (firstFailure.get() != null) {
        // Closing ends the calls into Muster, and interrupting ends the rest.
        List<Thread> closers =
            groups.stream().map(group -> Threads.daemon("stop", group::close)).toList();
        closers.forEach(Thread::start);
        threads.forEach(Thread::interrupt);
        closers.forEach(Threads::join);
      }
      threads.forEach(Threads::join);
    }
    Throwable failure = firstFailure.get();
    if (failure != null) {
      ThreadRanks.<RuntimeException>rethrow(failure);
    }
  }

  private void awaitEndOrFailure() {
    try {
      ended.acquire(size);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      fail(new MusterException("Interrupted; the ranks were stopped.", e));
    }
  }

  private void runRank(GroupOptions own) {
    ProcessGroup group = null;
    try {
      group = ProcessGroup.connect(own);
      groups.add(group);
      if (firstFailure.get() == null) {
        body.run(group);
      }
    } catch (Throwable failure) {
      // Record the failure before closing the group. Closing makes other ranks fail, and one of
      // those failures could otherwise be recorded first.
      if (fail(failure)) {
        failure.addSuppressed(new FailedRank(own.rank()));
      }
    } finally {
      if (group != null) {
        group.close();
      }
      ended.release();
    }
  }

  private boolean fail(Throwable failure) {
    boolean first = firstFailure.compareAndSet(null, failure);
    ended.release(size);
    return first;
  }

  @SuppressWarnings("unchecked")
  private static <T extends Throwable> void rethrow(Throwable failure) throws T {
    throw (T) failure;
  }

  /** Puts the rank in the stack trace. */
  private static final class FailedRank extends Exception {
    FailedRank(int rank) {
      super("thrown on rank " + rank, null, false, false);
    }
  }
}
