package io.muster.group.collective;

import static java.util.Objects.requireNonNull;

import io.muster.collectives.AlgorithmRunner;
import io.muster.collectives.DeviceCall;
import io.muster.collectives.Signature;
import io.muster.core.Outcome;
import io.muster.core.internal.Fingerprints;
import io.muster.core.internal.Operation;
import io.muster.core.memory.Device;
import io.muster.core.memory.DeviceWorkspace;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.core.memory.StreamEvent;
import io.muster.core.workspace.Workspace;
import io.muster.elastic.Admission;
import io.muster.elastic.CallDescription;
import io.muster.elastic.Decision;
import io.muster.elastic.JoinRequests;
import io.muster.elastic.Membership;
import io.muster.group.membership.RevocationState;
import java.util.List;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/**
 * One call of a collective: its signature and its tensors. This class serves the calls that only
 * move data. Its subclasses also change the group, through hooks that {@link CollectiveRun} calls.
 */
public class CollectiveOp extends Operation<Outcome> {
  /** The parts of a group that the hooks work on. */
  public record Context(
      JoinRequests joinRequests, RevocationState revocation, LongSupplier clock) {}

  private record OnDevice(Object call) {
    @Override
    public String toString() {
      return call + " on a GPU";
    }
  }

  private Signature signature = Signature.BARRIER;
  private Memory input = HostMemory.EMPTY;
  private Memory output = HostMemory.EMPTY;
  private @Nullable CallLabel label;
  private boolean refused;
  private long sequence;

  /** The device that holds the tensors, or null if they are on the host. */
  private @Nullable Device device;

  /** The end of the work that the program had queued on that device when it made the call. */
  private @Nullable StreamEvent queuedWork;

  /**
   * Returns a call that was refused for a bad argument. It still takes a sequence number, so that
   * this rank stays in step with the others, and they are told the reason.
   */
  public static CollectiveOp refused(String method, IllegalArgumentException reason) {
    CollectiveOp op = new CollectiveOp();
    op.refused = true;
    return op.as(CallLabel.of(method + " with a bad argument (" + reason.getMessage() + ")"));
  }

  /**
   * Sets the arguments of a call that is new or has ended. To work in place, pass one memory twice.
   */
  public final CollectiveOp set(Signature signature, Memory input, Memory output) {
    reset();
    label = null;
    setTensors(signature, input, output);
    device = input.device() != null ? input.device() : output.device();
    return this;
  }

  final void setTensors(Signature signature, Memory input, Memory output) {
    this.signature = signature;
    this.input = input;
    this.output = output;
  }

  /** Says what the program has called, if the signature does not. */
  public final CollectiveOp as(CallLabel label) {
    this.label = label;
    return this;
  }

  public final Signature signature() {
    return signature;
  }

  /** Returns the sequence number of a call that has ended, or -1 if it never got one. */
  public final long sequence() {
    return sequence;
  }

  /** Returns an immutable object whose text describes the call, without building that text. */
  public final Object description() {
    Object call = label != null ? label : signature;
    return device == null ? call : new OnDevice(call);
  }

  // Hooks.

  /** Is called before each attempt, and returns whether that may start. */
  boolean prepare(Context context, Membership membership) {
    return true;
  }

  /** Is called as an attempt starts among these ranks. It may set the tensors anew. */
  void onAttempt(List<Integer> contributors) {}

  /** Returns the device on which the current part runs, or null if it runs on the host. */
  @Nullable Device deviceOfPart() {
    return device;
  }

  /** Is called when an attempt has its result, and returns whether only a decision can end it. */
  boolean needsDecision(Context context) {
    return false;
  }

  /** Is called when the call is about to end with its result, before the program sees that. */
  void onCommitted(Context context) {}

  /** Is called when a decision is about to end the call with its verdict. */
  void onVerdict(Decision decision) {}

  /** Returns whom the call asks to admit. */
  Admission admission() {
    return Admission.NOBODY;
  }

  /** Returns whether the call goes on with a further collective, under the next sequence number. */
  boolean hasNextPart() {
    return false;
  }

  /** Sets the tensors of that further collective. */
  void prepareNextPart() {}

  // For the sequencer and the run.

  final boolean isRefused() {
    return refused;
  }

  public final @Nullable Device device() {
    return device;
  }

  /** Notes the work that the calling thread has queued on the device, which must come first. */
  final void recordQueuedWork() {
    if (device != null) {
      queuedWork = device.mark(List.of(input, output));
    }
  }

  final void awaitQueuedWork() {
    if (queuedWork != null) {
      queuedWork.await();
    }
  }

  /** Starts an algorithm on this call's tensors, which are on the host. */
  final void begin(AlgorithmRunner algorithms, Workspace workspace) {
    workspace.begin(input, output, signature.dtype(), signature.op(), isInPlace());
    algorithms.begin(signature, workspace);
  }

  /** Starts an algorithm on this call's tensors on a device, in a group with this many slots. */
  final void begin(AlgorithmRunner algorithms, DeviceWorkspace workspace, int slots) {
    algorithms.begin(
        new DeviceCall(
            signature, workspace, slots, input, output, isInPlace(), requireNonNull(queuedWork)));
  }

  /** Returns whether a group of one has its result already. */
  final boolean isResultOfOne() {
    return input == output && signature.kind() != Signature.Kind.EXCLUSIVE_SCAN;
  }

  private boolean isInPlace() {
    return input == output
        || (signature.kind() == Signature.Kind.REDUCE_SCATTER && input.overlaps(output));
  }

  /** Returns a digest that is equal on two ranks only if they have made the same call. */
  final long fingerprint() {
    // Ranks that are not all on devices, or all on the host, would run different algorithms.
    long fingerprint = device == null ? signature.fingerprint() : ~signature.fingerprint();
    return label == null ? fingerprint : Fingerprints.mix(fingerprint, label.fingerprint());
  }

  /** Returns what the agreement compares with the other ranks' calls. */
  final CallDescription describe(String text) {
    return signature.kind() == Signature.Kind.UNEVEN_ALL_TO_ALL
        ? new CallDescription(
            fingerprint(),
            text,
            requireNonNull(signature.input()).counts(),
            requireNonNull(signature.output()).counts())
        : new CallDescription(fingerprint(), text, List.of(), List.of());
  }

  /** Ends the call under a sequence number: with the failure if there is one, else the outcome. */
  final void end(long sequence, @Nullable RuntimeException failure, Outcome outcome) {
    this.sequence = sequence;
    if (failure == null) {
      succeed(outcome);
    } else {
      fail(failure);
    }
  }

  /** Fails the call on this rank alone, without using up a sequence number. */
  final void failLocally(RuntimeException failure) {
    sequence = -1;
    fail(failure);
  }

  @Override
  protected final void forgetTensors() {
    if (queuedWork != null) {
      queuedWork.close();
      queuedWork = null;
    }
    input = HostMemory.EMPTY;
    output = HostMemory.EMPTY;
  }

  @Override
  public final String toString() {
    return description().toString();
  }
}
