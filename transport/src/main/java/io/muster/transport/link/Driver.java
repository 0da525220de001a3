package io.muster.transport.link;

/** What all of a rank's Aeron links share. */
interface Driver extends AutoCloseable {
  /** Says whether news must end a sleep. A last look for frames may follow it. */
  void setAsleep(boolean asleep);

  /** Stops it. Every link must be closed first. */
  @Override
  void close();
}
