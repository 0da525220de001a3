package io.muster.core.memory;

/**
 * A point in the work that the program has queued on a device. If recording the event failed,
 * {@link #isPassed} and {@link #await} throw that failure.
 */
public interface StreamEvent extends AutoCloseable {
  /** Returns whether all the work before it is done. */
  boolean isPassed();

  /** Waits until all the work before it is done. */
  void await();

  @Override
  void close();
}
