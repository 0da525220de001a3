package io.muster.group.membership;

import static java.util.Objects.requireNonNull;

import io.muster.core.RevokedException;
import io.muster.core.internal.Operation;
import io.muster.elastic.Revocation;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Whether one group is revoked, or is about to be.
 *
 * <p>A revocation is a decision of the agreement, so a collective that races with it ends alike on
 * all members. Each member then requests the same revocation in the group's subgroups.
 *
 * <p>Invariant: a rank enters the barrier of a {@code resume()} only once all those requests have
 * been decided there. So when the barrier ends, every rank can reopen the group and its subgroups
 * without another message.
 */
public final class RevocationState {
  /** The group whose state this is. */
  public interface Host {
    /** Returns the states of the group's own subgroups. */
    List<RevocationState> subgroupRevocations();

    /** This rank has requested a revocation, which the group must have decided. */
    void onRevocationRequested();

    /** Returns whether the group still has a member that its ancestor at a depth has dropped. */
    default boolean hasMemberToDrop(int ancestorDepth) {
      return false;
    }

    /** The revocation has ended. */
    void onResumed();
  }

  /** The group's depth: zero for the root group, and one more than its parent's for a subgroup. */
  private final int depth;

  private final Host host;

  /** The program's calls of {@code revoke} that wait for the decision. */
  private final List<Operation<Boolean>> waitingCalls = new ArrayList<>();

  /** What this rank asks the agreement to decide. */
  private @Nullable Revocation requested;

  private long requestedNs;

  /** What has been decided, and has not been ended by a {@code resume()}. */
  private @Nullable Revocation current;

  /**
   * The revocation that the running {@code resume()} of this group, or of an ancestor, will end.
   */
  private @Nullable Revocation ending;

  private boolean closed;

  public RevocationState(int depth, Host host) {
    this.depth = depth;
    this.host = host;
  }

  /** Requests a revocation of this group. The operation ends when that has been decided. */
  public Operation<Boolean> revoke(String message, long nowNs) {
    Operation<Boolean> call = new Operation<>() {};
    request(new Revocation(depth, message), nowNs);
    if (requested == null) {
      call.succeed(true);
    } else {
      waitingCalls.add(call);
    }
    return call;
  }

  private void request(Revocation revocation, long nowNs) {
    if ((current == null || !current.covers(revocation) || hasMemberToDrop(revocation))
        && (requested == null || !requested.covers(revocation))) {
      requested = revocation;
      requestedNs = nowNs;
      host.onRevocationRequested();
    }
  }

  /**
   * All ranks in the barrier of a {@code resume()} must find the same, so the revoked ancestor's
   * members count. They need not have heard the same from the root group.
   */
  private boolean hasMemberToDrop(Revocation revocation) {
    return host.hasMemberToDrop(revocation.depth() < depth ? revocation.depth() : 0);
  }

  /** Returns what this rank has requested. Until that is decided, no collective may move here. */
  public @Nullable Revocation requested() {
    return requested;
  }

  /** Returns for how long the request has waited, or zero if there is none. */
  public long waitedNs(long nowNs) {
    return requested == null ? 0 : nowNs - requestedNs;
  }

  public boolean isRevoked() {
    return current != null;
  }

  public boolean isRevokedOrRequested() {
    return current != null || requested != null;
  }

  /** Returns whether the group's own {@code resume()} can reopen it, and not only an ancestor's. */
  public boolean mayResume() {
    return current == null || current.depth() == depth;
  }

  /** Returns what operations throw while the group is revoked. */
  public RevokedException failure() {
    return new RevokedException(requireNonNull(current != null ? current : requested).message());
  }

  /** Takes a revocation that the agreement has decided. */
  public void onDecided(Revocation revocation, long nowNs) {
    current = revocation;
    // A member that was dropped only after the resume could revoke this subgroup anew.
    if (requested != null && revocation.covers(requested) && !hasMemberToDrop(requested)) {
      requested = null;
    }
    requestInDescendants(revocation, nowNs);
    waitingCalls.forEach(call -> call.succeed(true));
    waitingCalls.clear();
  }

  private void requestInDescendants(Revocation revocation, long nowNs) {
    for (RevocationState subgroup : host.subgroupRevocations()) {
      subgroup.request(revocation, nowNs);
      subgroup.requestInDescendants(revocation, nowNs);
    }
  }

  /** Returns whether this rank may enter the barrier of a {@code resume()}. */
  public boolean prepareToResume(long nowNs) {
    // A subgroup may have lost a member since its decision. Some ranks then ask for another, which
    // revokes it anew, so all must wait for that one.
    if (current != null && requested == null) {
      requestInDescendants(current, nowNs);
    }
    return noteEnding();
  }

  /** Notes which revocations the resume will end, and returns whether all have been decided. */
  private boolean noteEnding() {
    ending = current;
    boolean ready = requested == null;
    for (RevocationState subgroup : host.subgroupRevocations()) {
      ready &= current == null || subgroup.closed || subgroup.noteEnding();
    }
    return ready;
  }

  /** Reopens the group and its subgroups, because the barrier of its {@code resume()} has ended. */
  public void onResumed() {
    resume(depth);
  }

  /** A quicker rank may have revoked a subgroup again since the barrier began. That one stays. */
  @SuppressWarnings("ReferenceEquality")
  private void resume(int resumedDepth) {
    if (current != null && current == ending && current.depth() == resumedDepth) {
      current = null;
      host.onResumed();
    }
    host.subgroupRevocations().forEach(subgroup -> subgroup.resume(resumedDepth));
  }

  /** Fails the waiting calls of {@code revoke}, because this rank leaves the group. */
  public void close(Function<Object, RuntimeException> failure) {
    closed = true;
    waitingCalls.forEach(call -> call.fail(failure.apply("revoke()")));
    waitingCalls.clear();
  }
}
