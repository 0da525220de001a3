package io.muster.group.membership;

import io.muster.core.internal.Operation;
import io.muster.elastic.Eviction;
import io.muster.elastic.Membership;
import io.muster.transport.PeerAddress;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * The program's calls of {@code evict} that have not ended. This rank repeats them in each of its
 * reports, and a call ends when a decision has dropped its target, for whatever reason.
 */
public final class EvictionRequests {
  private record Request(PeerAddress target, String cause, long sinceNs, Operation<Boolean> call) {}

  private final List<Request> requests = new ArrayList<>();

  /** Asks for a process to be dropped. Null stands for one that has gone already. */
  public Operation<Boolean> add(
      @Nullable PeerAddress target, String cause, Membership membership, long nowNs) {
    Operation<Boolean> call = new Operation<>() {};
    if (target == null) {
      call.succeed(true);
    } else {
      requests.add(new Request(target, cause, nowNs, call));
      onMembership(membership);
    }
    return call;
  }

  public boolean isEmpty() {
    return requests.isEmpty();
  }

  /** Returns for how long the oldest call has waited, or zero if there is none. */
  public long waitedNs(long nowNs) {
    return requests.isEmpty() ? 0 : nowNs - requests.getFirst().sinceNs;
  }

  /** Returns what this rank asks for in a round with these members. */
  public List<Eviction> toEvictions(Membership membership) {
    List<Eviction> evictions = new ArrayList<>();
    for (Request request : requests.subList(0, Math.min(requests.size(), Eviction.MAX_PER_ROUND))) {
      evictions.add(new Eviction(membership.rankOf(request.target.incarnation()), request.cause));
    }
    return evictions;
  }

  /** Ends the calls whose targets are not among these members, or cannot be dropped from them. */
  public void onMembership(Membership membership) {
    for (Request request : List.copyOf(requests)) {
      if (membership.rankOf(request.target.incarnation()) < 0) {
        requests.remove(request);
        request.call.succeed(true);
      } else if (membership.members().size() == 1) {
        requests.remove(request);
        request.call.fail(
            new IllegalStateException(
                "This rank is the last member, and cannot be evicted. Close the group instead."));
      }
    }
  }

  /** Fails the calls, because this rank leaves the group. */
  public void close(Function<Object, RuntimeException> failure) {
    requests.forEach(request -> request.call.fail(failure.apply("evict()")));
    requests.clear();
  }
}
