package io.muster.store.cluster;

import java.util.List;
import java.util.stream.Stream;

/**
 * Decides what the members that are in contact with each other may do without the rest.
 *
 * <p>An absent member is <em>excused</em> if a present one has seen it crash or stop while it was
 * still bound not to leave that one out of a view. Every other absent member is <em>unaccounted
 * for</em>: it may be on the far side of a network split. A present member has a <em>vote</em>
 * unless it has stalled, because the far side may have excused it then.
 *
 * <p>The present members are a quorum if they have more votes than there are members unaccounted
 * for, or if there are none. Two sides cannot both have that. On a tie the far side cannot have
 * gone on either, so reads are safe; and if one of its members is dead, it never can, which breaks
 * the tie.
 *
 * @param present the status of each, this member's first
 */
record IndexQuorum(List<MemberStatus> present) {
  /** What the present members may do, from the most to the least. */
  enum Verdict {
    /** They may form a view. */
    PROCEED,
    /** Nobody can have gone on without them, and they cannot go on alone. */
    READ_ONLY,
    /** Others may have gone on without them. */
    WAIT,
    /** Others may have gone on without them, and are all dead, so nobody can ever tell. */
    START_OVER
  }

  private MemberStatus own() {
    return present.getFirst();
  }

  private boolean isPresent(long id) {
    return present.stream().anyMatch(status -> status.self().id() == id);
  }

  List<Long> dead() {
    return present.stream().flatMap(status -> status.dead().stream()).distinct().toList();
  }

  /** Returns whether all have this member's view, except those that are not in it and have none. */
  boolean isConsistent() {
    IndexView view = own().view();
    return present.stream()
        .allMatch(
            status ->
                status.view().equals(view.contains(status.self().id()) ? view : IndexView.NONE));
  }

  /**
   * Returns the verdict for this member as a proposer. It waits if any is in contact with an older
   * one.
   */
  Verdict verdictOnNewView() {
    boolean coordinates =
        present.stream()
            .allMatch(
                status -> status.view().isNone() || status.coordinator() == own().self().id());
    return coordinates && isConsistent() ? verdict() : Verdict.WAIT;
  }

  /** Returns the worst verdict for the last view, and for each that may have been formed since. */
  Verdict verdict() {
    Stream<IndexView> pending =
        present.stream()
            .flatMap(status -> status.pending().stream())
            .filter(this::mayBeFormed)
            .map(ViewProposal::view);
    return pending
        .map(this::verdictFor)
        .reduce(verdictFor(own().view()), (a, b) -> a.compareTo(b) > 0 ? a : b);
  }

  /**
   * A proposer would know if it had formed its view, and that takes all the members' acceptance.
   */
  private boolean mayBeFormed(ViewProposal proposal) {
    return proposal.view().number() > own().view().number()
        && !isPresent(proposal.proposer())
        && present.stream()
            .allMatch(
                status ->
                    !proposal.view().contains(status.self().id())
                        || status.pending().contains(proposal));
  }

  private Verdict verdictFor(IndexView view) {
    long votes =
        present.stream()
            .filter(status -> view.contains(status.self().id()) && !status.stalled())
            .count();
    List<Long> unaccounted =
        view.members().stream()
            .map(IndexMember::id)
            .filter(
                id ->
                    !isPresent(id)
                        && present.stream().noneMatch(status -> status.excused().contains(id)))
            .toList();
    long dead = unaccounted.stream().filter(dead()::contains).count();
    if (unaccounted.isEmpty() || votes > unaccounted.size()) {
      return Verdict.PROCEED;
    }
    if (votes == unaccounted.size()) {
      return dead > 0 ? Verdict.PROCEED : Verdict.READ_ONLY;
    }
    return dead == unaccounted.size() ? Verdict.START_OVER : Verdict.WAIT;
  }

  /** Returns a proposal of the present members. The old ones keep their order. */
  ViewProposal proposal() {
    IndexView view = own().view();
    List<IndexMember> members =
        Stream.concat(
                view.members().stream().filter(member -> isPresent(member.id())),
                present.stream().map(MemberStatus::self))
            .distinct()
            .toList();
    long number = 1 + present.stream().mapToLong(MemberStatus::promised).max().orElseThrow();
    return new ViewProposal(new IndexView(view.store(), number, members), own().self().id());
  }
}
