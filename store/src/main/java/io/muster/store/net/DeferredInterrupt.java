package io.muster.store.net;

/**
 * Keeps this thread's interrupt flag clear for the length of a {@code try} block, and then restores
 * it. A set flag would close a file channel or keep a selector from waiting, and the store's calls
 * are not interruptible.
 */
public record DeferredInterrupt(boolean wasInterrupted) implements AutoCloseable {
  public static DeferredInterrupt begin() {
    return new DeferredInterrupt(Thread.interrupted());
  }

  @Override
  public void close() {
    if (wasInterrupted) {
      Thread.currentThread().interrupt();
    }
  }
}
