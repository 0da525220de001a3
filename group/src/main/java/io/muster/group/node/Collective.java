package io.muster.group.node;

import io.muster.collectives.Signature;
import io.muster.core.DType;
import io.muster.core.Outcome;
import io.muster.core.ReduceOp;
import io.muster.core.internal.Operation;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.elastic.Admission;
import java.lang.foreign.MemorySegment;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** One call of a collective. */
public final class Collective extends Operation<Outcome> {
  Signature signature = Signature.BARRIER;
  Memory input = HostMemory.EMPTY;
  Memory output = HostMemory.EMPTY;

  final Admission admission;

  /** If this rank cannot take part: what it called and why not, in words for the others. */
  final @Nullable String refusal;

  List<Integer> admitted = List.of();
  long sequence;

  /** Creates a call that must still be {@link #set}. */
  public Collective() {
    this(Admission.NOBODY, null);
  }

  private Collective(Admission admission, @Nullable String refusal) {
    this.admission = admission;
    this.refusal = refusal;
  }

  /** Returns a call that only takes its turn, so that this rank stays in step with the others. */
  public static Collective refused(String name, IllegalArgumentException reason) {
    return new Collective(
        Admission.NOBODY, name + " with a bad argument (" + reason.getMessage() + ")");
  }

  /**
   * Returns a call that admits ranks. It is an all-reduce of one flag, "I know of someone to
   * admit"; only if that is set anywhere does it take an agreement.
   */
  public static Collective admitting(Admission admission) {
    Memory flag = new HostMemory(MemorySegment.ofArray(new byte[1]));
    return new Collective(admission, null)
        .set(
            new Signature(
                Signature.Kind.ALL_REDUCE, DType.BOOL, 1, ReduceOp.MAX, Signature.NO_ROOT),
            flag,
            flag);
  }

  /**
   * Says what to do, in a call that is new or has ended. To work in place, pass one memory twice.
   */
  public Collective set(Signature signature, Memory input, Memory output) {
    reset();
    this.signature = signature;
    this.input = input;
    this.output = output;
    return this;
  }

  /** Returns the ranks that a finished call has admitted. */
  public List<Integer> admitted() {
    return admitted;
  }

  /**
   * Returns the number of a call that has ended, which is the same on every rank; -1 if it took no
   * turn.
   */
  public long sequence() {
    return sequence;
  }

  boolean admits() {
    return admission.kind() != Admission.Kind.NOBODY;
  }

  /** An extension runs in the background, and its failure is thrown by the collective after it. */
  boolean isExtension() {
    return admission.kind() == Admission.Kind.EXTENSION;
  }

  long fingerprint() {
    long fingerprint = signature.fingerprint();
    if (admits()) {
      fingerprint = ~fingerprint + admission.kind().ordinal();
      for (int slot : admission.slots()) {
        fingerprint = fingerprint * 0x9e3779b97f4a7c15L + slot + 1;
      }
    }
    return fingerprint;
  }

  /** Lets go of the tensors of a call that has ended. */
  void forgetTensors() {
    input = HostMemory.EMPTY;
    output = HostMemory.EMPTY;
  }

  @Override
  public String toString() {
    return refusal != null ? refusal : admits() ? admission.toString() : signature.toString();
  }
}
