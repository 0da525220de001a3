package io.muster.elastic;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import io.muster.transport.wire.WireException;
import java.util.List;

/**
 * Whom a collective asks to admit.
 *
 * @param slots for {@code LISTED} and {@code EXTENSION}, in ascending order
 */
public record Admission(Kind kind, List<Integer> slots) {
  /** The ways to ask. */
  public enum Kind {
    NOBODY,
    /** Whoever is waiting. */
    WAITING,
    /** The joiners for these slots. */
    LISTED,
    /** The newcomers for these slots, which are new. */
    EXTENSION
  }

  public static final Admission NOBODY = new Admission(Kind.NOBODY, List.of());
  public static final Admission WAITING = new Admission(Kind.WAITING, List.of());

  /** Returns the size that an extension asks for. */
  public int size() {
    return slots.getLast() + 1;
  }

  boolean covers(Candidate candidate) {
    return switch (kind) {
      case NOBODY -> false;
      case WAITING -> candidate.isWaiting();
      case LISTED -> candidate.isWaiting() && slots.contains(candidate.rank());
      case EXTENSION ->
          (candidate.isWaiting() || candidate.newSize() == size())
              && slots.contains(candidate.rank());
    };
  }

  void encode(Encoder out) {
    out.putEnum(kind).putRanks(slots);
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
