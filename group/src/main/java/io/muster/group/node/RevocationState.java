package io.muster.group.node;

import static java.util.Objects.requireNonNull;

import io.muster.core.RevokedException;
import io.muster.core.internal.Operation;
import io.muster.elastic.Revocation;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Whether one group is revoked, or is to be.
 *
 * <p>A revocation is a decision, so a collective that races with it ends alike everywhere. Each
 * member then asks for the same in the group's subgroups. A {@code resume()} is a barrier that a
 * rank enters only once all of those have been decided there, so when it ends, every rank can
 * reopen the group and its subgroups by itself.
 */
final class RevocationState {
  private final Group group;
  private final List<Operation<Boolean>> revoking = new ArrayList<>();
  private @Nullable Revocation wanted;
  private long wantedSinceNs;
  private @Nullable Revocation current;

  /** The revocation that the running {@code resume()} of this group, or an ancestor's, will end. */
  private @Nullable Revocation ending;

  RevocationState(Group group) {
    this.group = group;
  }

  /** Asks on the program's behalf. */
  Operation<Boolean> revoke(String message, long nowNs) {
    Operation<Boolean> operation = new Operation<>() {};
    want(new Revocation(group.depth, message), nowNs);
    if (wanted == null) {
      operation.succeed(true);
    } else {
      revoking.add(operation);
    }
    return operation;
  }

  /** Asks, unless that would change nothing. Until the decision no collective moves here. */
  void want(Revocation revocation, long nowNs) {
    if ((current == null || !current.covers(revocation))
        && (wanted == null || !wanted.covers(revocation))) {
      wanted = revocation;
      wantedSinceNs = nowNs;
    }
  }

  @Nullable Revocation wanted() {
    return wanted;
  }

  long waitedNs(long nowNs) {
    return wanted == null ? 0 : nowNs - wantedSinceNs;
  }

  boolean isRevoked() {
    return current != null;
  }

  boolean isRevokedOrWanted() {
    return current != null || wanted != null;
  }

  /** Returns whether the group's own {@code resume()} can reopen it. */
  boolean mayResume() {
    return current == null || current.depth() == group.depth;
  }

  /** Returns what operations throw. */
  RevokedException failure() {
    return new RevokedException(requireNonNull(current != null ? current : wanted).message());
  }

  void onDecided(Revocation revocation, long nowNs) {
    current = revocation;
    if (wanted != null && revocation.covers(wanted)) {
      wanted = null;
    }
    wantInDescendants(revocation, nowNs);
    revoking.forEach(operation -> operation.succeed(true));
    revoking.clear();
  }

  private void wantInDescendants(Revocation revocation, long nowNs) {
    for (Group child : group.children) {
      child.revocations.want(revocation, nowNs);
      child.revocations.wantInDescendants(revocation, nowNs);
    }
  }

  /** Returns whether this rank may enter the barrier of a {@code resume()}. */
  boolean prepareToResume() {
    ending = current;
    boolean ready = wanted == null;
    for (Group child : group.children) {
      ready &=
          current == null
              || !child.leaveProtocol.isStaying()
              || child.revocations.prepareToResume();
    }
    return ready;
  }

  /**
   * The barrier of the group at this depth has ended. A quicker rank may have revoked a subgroup
   * again since, and that stays.
   */
  @SuppressWarnings("ReferenceEquality")
  void onResumed(int depth) {
    if (current != null && current == ending && current.depth() == depth) {
      current = null;
      group.sequencer.reopen();
    }
    group.children.forEach(child -> child.revocations.onResumed(depth));
  }

  /** Fails the calls of {@code revoke} that wait. */
  void abandon(Function<Object, RuntimeException> failure) {
    revoking.forEach(operation -> operation.fail(failure.apply("revoke()")));
    revoking.clear();
  }
}
