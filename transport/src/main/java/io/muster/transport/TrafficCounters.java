package io.muster.transport;

/** The payload bytes that have passed through a group's lanes. */
public final class TrafficCounters {
  long sentBytes;
  long receivedBytes;

  public long sentBytes() {
    return sentBytes;
  }

  public long receivedBytes() {
    return receivedBytes;
  }
}
