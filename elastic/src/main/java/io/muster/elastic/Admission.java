package io.muster.elastic;

import io.muster.core.internal.Ranks;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import io.muster.transport.wire.WireException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.stream.IntStream;

/**
 * Whom a collective asks to admit to the group.
 *
 * @param slots the slots to fill, in ascending order; empty for {@code NOBODY} and {@code WAITING}
 */
public record Admission(Kind kind, List<Integer> slots) {
  /** The ways to ask. */
  public enum Kind {
    /** An ordinary collective. */
    NOBODY,
    /** From {@code admitWaiting()}: every joiner that is inside {@code join()}. */
    WAITING,
    /** From {@code recoverRanks(..)}: a joiner for each of the slots. */
    LISTED,
    /**
     * From {@code extendTo(..)}: a newcomer for each of the slots, which are added to the group.
     */
    EXTENSION
  }

  public static final Admission NOBODY = new Admission(Kind.NOBODY, List.of());
  public static final Admission WAITING = new Admission(Kind.WAITING, List.of());

  /** Returns the size that an extension asks for. */
  public int size() {
    return slots.getLast() + 1;
  }

  /** Returns whether it would admit a candidate. */
  boolean covers(Candidate candidate) {
    return switch (kind) {
      case NOBODY -> false;
      case WAITING -> candidate.isWaiting();
      case LISTED ->
          candidate.isWaiting()
              && (candidate.rank() == Candidate.ANY_RANK || slots.contains(candidate.rank()));
      case EXTENSION -> candidate.newSize() == size() && slots.contains(candidate.rank());
    };
  }

  /**
   * Gives free slots to the candidates that it covers. Those that ask for a particular slot are
   * served first, and of two that ask for the same one, the earlier.
   */
  SortedMap<Integer, PeerAddress> assignSlots(List<Candidate> candidates, Set<Integer> filled) {
    SortedMap<Integer, PeerAddress> assigned = new TreeMap<>();
    for (Candidate candidate : candidates) {
      if (covers(candidate)
          && candidate.rank() != Candidate.ANY_RANK
          && !filled.contains(candidate.rank())) {
        assigned.putIfAbsent(candidate.rank(), candidate.address());
      }
    }
    for (Candidate candidate : candidates) {
      if (covers(candidate) && candidate.rank() == Candidate.ANY_RANK) {
        (kind == Kind.LISTED ? slots.stream() : IntStream.range(0, Ranks.MAX_SIZE).boxed())
            .filter(slot -> !filled.contains(slot) && !assigned.containsKey(slot))
            .findFirst()
            .ifPresent(slot -> assigned.put(slot, candidate.address()));
      }
    }
    assert Collections.disjoint(assigned.keySet(), filled) : "a slot has one member";
    return assigned;
  }

  /**
   * Returns the slots that it must still wait for. An extension does not wait for a newcomer where
   * a joiner wants the slot, because the members admit joiners by another call.
   */
  List<Integer> missing(List<Candidate> candidates, Set<Integer> filled) {
    List<Integer> missing = new ArrayList<>(slots);
    missing.removeAll(filled);
    missing.removeAll(assignSlots(candidates, filled).keySet());
    if (kind == Kind.EXTENSION) {
      missing.removeAll(
          candidates.stream().filter(each -> each.newSize() == 0).map(Candidate::rank).toList());
    }
    return missing;
  }

  Encoder encode(Encoder out) {
    return out.putEnum(kind).putRanks(slots);
  }

  static Admission decode(Decoder in) {
    Admission admission = new Admission(in.getEnum(Kind.class), in.getRanks());
    if (admission.kind == Kind.EXTENSION && admission.slots.isEmpty()) {
      throw new WireException("an extension by no slots");
    }
    return admission;
  }

  @Override
  public String toString() {
    return switch (kind) {
      case NOBODY -> "no admission";
      case WAITING -> "admitWaiting()";
      case LISTED -> "recoverRanks(" + slots + ")";
      case EXTENSION -> "extendTo(" + size() + ")";
    };
  }
}
