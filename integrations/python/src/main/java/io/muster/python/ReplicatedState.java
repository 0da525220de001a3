package io.muster.python;

import io.muster.ProcessGroup;
import io.muster.core.EvictedException;
import io.muster.core.Tensor;
import io.muster.state.internal.Replication;
import io.muster.state.internal.StateSource;
import io.muster.state.internal.TensorBytes;
import io.muster.state.internal.TensorSpec;
import io.muster.state.internal.Variable;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.LongSummaryStatistics;
import java.util.SortedMap;
import java.util.function.Consumer;

/**
 * Keeps the state dicts of a PyTorch program identical on all members, through a {@link
 * Replication}.
 */
public final class ReplicatedState {
  /**
   * The state dicts, as named tensors and a structure that holds all else. Python implements it.
   */
  public interface StateDicts {
    /** Looks at the state anew, and returns its tensors. */
    List<TensorSpec> tensors();

    /** Does the same, but makes the tensors of another rank's state that this one may take on. */
    List<TensorSpec> tensorsToTake(List<TensorSpec> theirs);

    /** Returns a view on the host, which is valid until the next call. */
    Tensor borrow(String name);

    void onWritten(String name);

    /** Returns the structure as it was at the last look. */
    byte[] structure();

    /** Loads the state that has this structure, and the tensors that have been written. */
    void load(byte[] structure);

    /** Names the objects and their classes. */
    String describe();
  }

  private final ProcessGroup group;
  private final StateDicts dicts;
  private final StateSource source = new Source();
  private final Replication replication;

  /** This rank's own structure, just after it was last given the state. */
  private byte[] loadedStructure = {};

  public ReplicatedState(ProcessGroup group, StateDicts dicts, long stepsPerCheck) {
    this.group = group;
    this.dicts = dicts;
    replication = new Replication(group, source);
    replication.checkEvery(stepsPerCheck);
  }

  public long step() {
    return replication.step();
  }

  public void setStep(long step) {
    replication.setStep(step);
  }

  public boolean isCatchingUp() {
    return replication.isNewcomer();
  }

  /**
   * Joins if need be, admits joiners, and gives them the state. Returns whether the job has taken
   * fewer steps than the goal.
   */
  public boolean sync(long goal) {
    while (true) {
      try {
        if (exchange(goal)) {
          return step() < goal;
        }
      } catch (EvictedException e) {
        replication.onEvicted(e);
      }
    }
  }

  /** Returns false if another exchange is needed. */
  private boolean exchange(long goal) {
    var _ = replication.joinIfOutside();
    SortedMap<Integer, byte[]> notes =
        replication.exchange(ByteBuffer.allocate(Long.BYTES).putLong(goal).array(), this::variant);
    if (notes == null || !replication.checkIfDue()) {
      return false;
    }
    LongSummaryStatistics goals =
        notes.values().stream()
            .mapToLong(note -> ByteBuffer.wrap(note).getLong())
            .summaryStatistics();
    if (replication.isAnyLoopBehind(goals)) {
      return goal == goals.getMin();
    }
    replication.onCaughtUp();
    return (step() < goal || replication.check()) && group.admitWaiting().isEmpty();
  }

  /** A newcomer's program may change more than tensors as it catches up, such as a schedule. */
  private long variant() {
    long digest = TensorBytes.digestOfCompared(source.variables());
    return isCatchingUp() && !Arrays.equals(dicts.structure(), loadedStructure) ? ~digest : digest;
  }

  private record Borrowed(TensorSpec spec, StateDicts dicts) implements Variable {
    @Override
    public void read(Consumer<Tensor> reader) {
      reader.accept(dicts.borrow(spec.name()));
    }

    @Override
    public void write(Consumer<Tensor> writer) {
      writer.accept(dicts.borrow(spec.name()));
      dicts.onWritten(spec.name());
    }
  }

  private final class Source implements StateSource {
    @Override
    public List<Variable> variables() {
      return borrowed(dicts.tensors());
    }

    @Override
    public List<Variable> variablesToTake(List<TensorSpec> theirs) {
      return borrowed(dicts.tensorsToTake(theirs));
    }

    private List<Variable> borrowed(List<TensorSpec> specs) {
      return specs.stream().<Variable>map(spec -> new Borrowed(spec, dicts)).toList();
    }

    @Override
    public String settings() {
      return dicts.describe();
    }

    @Override
    public byte[] handoverNote() {
      return dicts.structure();
    }

    @Override
    public void onHandoverNote(byte[] note) {
      dicts.load(note);
      var _ = dicts.tensors();
      loadedStructure = dicts.structure();
    }
  }
}
