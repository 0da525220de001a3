package io.muster.group.collective;

import io.muster.collectives.Signature;
import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.elastic.Admission;
import io.muster.elastic.Decision;
import io.muster.elastic.Membership;
import java.lang.foreign.MemorySegment;
import java.util.List;

/**
 * A collective that admits ranks: {@code admitWaiting}, {@code recoverRanks} or an extension.
 *
 * <p>Programs call it in every step, and mostly nobody is waiting. So it first all-reduces one
 * flag, "I know of someone to admit", and asks for a decision only if some rank has set that.
 */
public final class AdmitOp extends CollectiveOp {
  private static final Signature ANY_FLAG =
      Signature.whole(Signature.Kind.ALL_REDUCE, DType.BOOL, 1, ReduceOp.MAX, Signature.NO_ROOT);

  private final Admission admission;
  private final byte[] flag = new byte[1];
  private List<Integer> admitted = List.of();

  public AdmitOp(Admission admission) {
    this.admission = admission;
    Memory memory = new HostMemory(MemorySegment.ofArray(flag));
    set(ANY_FLAG, memory, memory).as(CallLabel.of(admission.toString()));
  }

  /** Returns the ranks that a call which has ended has admitted. */
  public List<Integer> admitted() {
    return admitted;
  }

  /** Waits until each slot that the call names has a candidate, and then sets the flag. */
  @Override
  boolean prepare(Context context, Membership membership) {
    if (!context.joinRequests().missingFor(admission, membership).isEmpty()) {
      return false;
    }
    boolean anyone =
        admission.kind() == Admission.Kind.EXTENSION
            || context.joinRequests().hasCandidateFor(admission);
    flag[0] = (byte) (anyone ? 1 : 0);
    return true;
  }

  @Override
  boolean needsDecision(Context context) {
    return flag[0] != 0;
  }

  @Override
  void onVerdict(Decision decision) {
    admitted = decision.admitted();
  }

  @Override
  Admission admission() {
    return admission;
  }
}
