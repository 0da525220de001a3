package io.muster.group.node;

import static java.util.Objects.requireNonNull;

import io.muster.collectives.AlgorithmRunner;
import io.muster.collectives.DeviceCall;
import io.muster.collectives.Signature;
import io.muster.core.DType;
import io.muster.core.Outcome;
import io.muster.core.ReduceOp;
import io.muster.core.internal.Fingerprints;
import io.muster.core.internal.Operation;
import io.muster.core.memory.Device;
import io.muster.core.memory.DeviceWorkspace;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.core.memory.StreamEvent;
import io.muster.core.memory.Workspace;
import io.muster.elastic.Admission;
import io.muster.elastic.CallDescription;
import java.lang.foreign.MemorySegment;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** One call of a collective. */
public final class CollectiveOp extends Operation<Outcome> {
  /** How a call differs from one that only moves data. */
  enum Role {
    PLAIN,
    /** Takes no turn, and so no other rank takes part. It ends when all before it have. */
    FENCE,
    RESUME
  }

  /** The second turn of a call whose tensors depend on the result of its first. */
  interface SecondPhase {
    /** Calls {@link #goOnWith}. */
    void prepare(CollectiveOp collective);
  }

  private record OnDevice(Object call) {
    @Override
    public String toString() {
      return call + " on a GPU";
    }
  }

  private static final CallLabel SUBGROUP = CallLabel.of("subgroup()");
  private static final CallLabel RESUME = CallLabel.of("resume()");

  Signature signature = Signature.BARRIER;
  Memory input = HostMemory.EMPTY;
  Memory output = HostMemory.EMPTY;
  Role role = Role.PLAIN;
  Admission admission = Admission.NOBODY;
  @Nullable SecondPhase secondPhase;

  /** If this rank cannot take part: what it called and why not, in words for the others. */
  @Nullable String refusal;

  List<Integer> admitted = List.of();
  long sequence;

  private @Nullable CallLabel label;
  private @Nullable Device device;
  private @Nullable StreamEvent marker;

  /** Returns a call that only takes its turn, so that this rank stays in step with the others. */
  public static CollectiveOp refused(String name, IllegalArgumentException reason) {
    CollectiveOp collective = new CollectiveOp();
    collective.refusal = name + " with a bad argument (" + reason.getMessage() + ")";
    return collective;
  }

  /**
   * Returns a call that admits ranks. It is an all-reduce of one flag, "I know of someone to
   * admit"; only if that is set anywhere does it take an agreement.
   */
  public static CollectiveOp admitting(Admission admission) {
    Memory flag = new HostMemory(MemorySegment.ofArray(new byte[1]));
    CollectiveOp collective = new CollectiveOp();
    collective.admission = admission;
    return collective.set(
        Signature.whole(Signature.Kind.ALL_REDUCE, DType.BOOL, 1, ReduceOp.MAX, Signature.NO_ROOT),
        flag,
        flag);
  }

  /** Returns a call that reopens a revoked group. On the data path it is a barrier. */
  public static CollectiveOp resuming() {
    CollectiveOp collective = new CollectiveOp().as(RESUME);
    collective.role = Role.RESUME;
    return collective;
  }

  static CollectiveOp fence() {
    CollectiveOp collective = new CollectiveOp().as(SUBGROUP);
    collective.role = Role.FENCE;
    return collective;
  }

  /**
   * Says what to do, in a call that is new or has ended. To work in place, pass one memory twice.
   */
  public CollectiveOp set(Signature signature, Memory input, Memory output) {
    reset();
    goOnWith(signature, input, output);
    device = input.device() != null ? input.device() : output.device();
    return this;
  }

  void goOnWith(Signature signature, Memory input, Memory output) {
    this.signature = signature;
    this.input = input;
    this.output = output;
  }

  /** Says what the program has called, if the signature does not. */
  public CollectiveOp as(@Nullable CallLabel label) {
    this.label = label;
    return this;
  }

  /** Returns the ranks that a finished call has admitted. */
  public List<Integer> admitted() {
    return admitted;
  }

  /** Returns the number of a call that has ended, the same on every rank; -1 if it took no turn. */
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

  @Nullable Device device() {
    return device;
  }

  /** Notes what the calling thread has queued on a device's tensors, which must come first. */
  void mark() {
    if (device != null) {
      marker = device.mark(List.of(input, output));
    }
  }

  /** Waits for that work. */
  void awaitMark() {
    if (marker != null) {
      marker.await();
    }
  }

  /** Has the algorithms start on this call's tensors, which are on the host. */
  void begin(AlgorithmRunner collectives, Workspace workspace) {
    workspace.begin(input, output, signature.dtype(), signature.op(), isInPlace());
    collectives.begin(signature, workspace);
  }

  /** Likewise on a device, in a group with this many slots. */
  void begin(AlgorithmRunner collectives, DeviceWorkspace workspace, int slots) {
    collectives.begin(
        new DeviceCall(
            signature, workspace, slots, input, output, isInPlace(), requireNonNull(marker)));
  }

  private boolean isInPlace() {
    return input == output
        || (signature.kind() == Signature.Kind.REDUCE_SCATTER && input.overlaps(output));
  }

  long fingerprint() {
    // Ranks that are not all on devices, or all on the host, would run different algorithms.
    long fingerprint = device == null ? signature.fingerprint() : ~signature.fingerprint();
    if (admits()) {
      fingerprint = Fingerprints.mix(fingerprint, admission.kind().ordinal());
      for (int slot : admission.slots()) {
        fingerprint = Fingerprints.mix(fingerprint, slot);
      }
    }
    return label == null ? fingerprint : Fingerprints.mix(fingerprint, label.fingerprint());
  }

  CallDescription terms(String words) {
    return signature.kind() == Signature.Kind.UNEVEN_ALL_TO_ALL
        ? new CallDescription(
            fingerprint(),
            words,
            requireNonNull(signature.input()).counts(),
            requireNonNull(signature.output()).counts())
        : new CallDescription(fingerprint(), words, List.of(), List.of());
  }

  /** Returns something that never changes, and whose text is this call's. */
  Object subject() {
    Object call =
        refusal != null ? refusal : label != null ? label : admits() ? admission : signature;
    return device == null ? call : new OnDevice(call);
  }

  @Override
  protected void forgetTensors() {
    if (marker != null) {
      marker.close();
      marker = null;
    }
    input = HostMemory.EMPTY;
    output = HostMemory.EMPTY;
  }

  @Override
  public String toString() {
    return subject().toString();
  }
}
