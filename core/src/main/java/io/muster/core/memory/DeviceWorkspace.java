package io.muster.core.memory;

import io.muster.core.DType;
import io.muster.core.ReduceOp;

/**
 * A collective's work on the device that its tensors are on. It runs in the background, in order,
 * until {@link #isIdle}. One workspace serves one collective after another.
 */
public interface DeviceWorkspace extends AutoCloseable {
  /**
   * The operands of a reduction, in rank order.
   *
   * @param rows the other ranks' operands: one row each, all of the same length
   * @param column where in each row they start
   * @param own this rank's operand, which comes at index {@code self}
   */
  record Operands(Memory rows, long column, Memory own, long ownOffset, int self, int ranks) {}

  /** Returns the device. */
  Device device();

  /** Starts a copy of memory that will be overwritten, for {@link #undo}, and returns the copy. */
  Memory save(Memory original);

  /** Returns memory for a result that must not go to a tensor. It shares the undo copy's buffer. */
  Memory spare(long bytes);

  /** Returns memory for the other ranks' operands. */
  Memory rows(long bytes);

  /** Starts a copy. */
  void copy(Memory source, long sourceOffset, Memory target, long targetOffset, long length);

  /** Starts to fill a part of the target with zeros. */
  void clear(Memory target, long offset, long length);

  /** Starts to fill all of the target with copies of an element. No {@link #rows} may be in use. */
  void fill(Memory target, byte[] element);

  /**
   * Has the copies that staging rings start from now on wait, on the device, for all that this
   * workspace has started.
   */
  void precedeStagingRings();

  /**
   * Starts a reduction, behind the copies out of staging rings that have been started. The parts of
   * a {@link Concatenation} have their own dtypes.
   */
  void reduce(DType dtype, ReduceOp op, Operands operands, Memory target, long offset, long length);

  /** Returns whether all that was started has ended. */
  boolean isIdle();

  /** Waits for all of the device's work, and restores what was saved. */
  void undo();

  /** Ends a collective, and lets go of its tensors. */
  void end();

  @Override
  void close();
}
