package io.muster.group.node;

import io.muster.collectives.Signature;
import io.muster.core.Outcome;
import io.muster.core.internal.Operation;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import org.jspecify.annotations.Nullable;

/** One call of a collective. */
public final class Collective extends Operation<Outcome> {
  Signature signature = Signature.BARRIER;
  Memory input = HostMemory.EMPTY;
  Memory output = HostMemory.EMPTY;

  /** If this rank cannot take part: what it called and why not, in words for the others. */
  final @Nullable String refusal;

  /** Creates a call that must still be {@link #set}. */
  public Collective() {
    refusal = null;
  }

  private Collective(String refusal) {
    this.refusal = refusal;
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

  /** Lets go of the tensors of a call that has ended. */
  void forgetTensors() {
    input = HostMemory.EMPTY;
    output = HostMemory.EMPTY;
  }

  /** Returns a call that only takes its turn, so that this rank stays in step with the others. */
  public static Collective refused(String name, IllegalArgumentException reason) {
    return new Collective(name + " with a bad argument (" + reason.getMessage() + ")");
  }

  @Override
  public String toString() {
    return refusal != null ? refusal : signature.toString();
  }
}
