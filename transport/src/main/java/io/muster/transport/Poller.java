package io.muster.transport;

/**
 * Lets the thread that drives a rank sleep until the {@link Network} has something for it.
 *
 * <p>A sleep has four steps: {@link #prepareToSleep}, one last look for work, {@link #sleep} if
 * that found none, and {@link #afterSleep} in either case. Whatever arrives after the first step is
 * either seen by the last look or ends the sleep, so no wake-up is lost. One thread sleeps at a
 * time. It holds the engine's lock throughout, except in {@link #sleep}.
 */
public interface Poller extends AutoCloseable {
  /** Sets what to run, on any thread, when {@link Network#poll} has something to do. */
  void onEvent(Runnable listener);

  /**
   * Asks peers to wake this rank when they send.
   *
   * @param firstOfWait whether something has happened since the last sleep
   * @return the longest that the caller should sleep, in nanoseconds
   */
  long prepareToSleep(boolean firstOfWait);

  /** Sleeps until a link is ready, {@link #wake} is called or time is up. */
  void sleep(long durationNs);

  /** Ends what {@link #prepareToSleep} began. */
  void afterSleep();

  /** Ends the current {@link #sleep}, or the next. Any thread may call it. */
  void wake();

  /** Closes the links. Control connections end with their event loop. */
  @Override
  void close();
}
