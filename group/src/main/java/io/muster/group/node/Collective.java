package io.muster.group.node;

import io.muster.collectives.Signature;
import io.muster.core.Outcome;
import io.muster.core.internal.Operation;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import org.jspecify.annotations.Nullable;

/** One call of a collective. */
public final class Collective extends Operation<Outcome> {
  final Signature signature;
  final Memory input;
  final Memory output;

  /** If this rank cannot take part: what it called and why not, in words for the others. */
  final @Nullable String refusal;

  /** Creates a call. To work in place, pass the same memory twice. */
  public Collective(Signature signature, Memory input, Memory output) {
    this(signature, input, output, null);
  }

  private Collective(Signature signature, Memory input, Memory output, @Nullable String refusal) {
    this.signature = signature;
    this.input = input;
    this.output = output;
    this.refusal = refusal;
  }

  public static Collective barrier() {
    return new Collective(Signature.BARRIER, HostMemory.EMPTY, HostMemory.EMPTY);
  }

  /** Returns a call that only takes its turn, so that this rank stays in step with the others. */
  public static Collective refused(String name, IllegalArgumentException reason) {
    return new Collective(
        Signature.BARRIER,
        HostMemory.EMPTY,
        HostMemory.EMPTY,
        name + " with a bad argument (" + reason.getMessage() + ")");
  }

  @Override
  public String toString() {
    return refusal != null ? refusal : signature.toString();
  }
}
