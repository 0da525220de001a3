package io.muster.core.memory;

/**
 * A place in the work that the program has queued on a device. If marking it failed, asking about
 * it throws.
 */
public interface StreamEvent extends AutoCloseable {
  /** Returns whether all the work before it is done. */
  boolean isPassed();

  /** Waits until it is. */
  void await();

  @Override
  void close();
}
