package io.muster.transport.link.aeron;

import io.aeron.Counter;
import io.aeron.ExclusivePublication;
import io.aeron.driver.MediaDriver;
import io.muster.transport.Frame;
import io.muster.transport.link.ShmBudget;
import java.io.IOException;

/** The logs that this rank writes for peers on its host to read. */
final class IpcDriver implements AeronProvider.Driver {
  private static final int SLEEP_COUNTER_TYPE = 1001;

  /** A log is three terms. Small ones stay in cache; Aeron needs eight frames to a term. */
  private static final int TERM_BYTES = 256 << 10;

  /** The shared memory that one log takes, with its metadata. */
  static final long LINK_BYTES = 3L * TERM_BYTES + 8192;

  private final ShmBudget budget;
  private final AeronDriver aeron;

  /** Zero while this rank is awake, else the number of its sleep. Peers read it. */
  private final Counter sleep;

  private long sleeps;
  private int lastStreamId;

  IpcDriver(String folderName, ShmBudget budget) throws IOException {
    this.budget = budget;
    aeron =
        new AeronDriver(
            folderName,
            budget,
            LINK_BYTES,
            new MediaDriver.Context()
                .ipcTermBufferLength(TERM_BYTES)
                .ipcMtuLength(
                    Fragments.AERON_HEADER_BYTES + Fragments.length(Frame.MAX_PAYLOAD_BYTES)));
    sleep = aeron.request(client -> client.addCounter(SLEEP_COUNTER_TYPE, "muster sleep"));
  }

  /** Makes a log for one peer to read. Only Muster's own threads may call it. */
  ExclusivePublication publish() throws IOException {
    budget.reserve(LINK_BYTES, AeronDriver.describeNeed(LINK_BYTES));
    try {
      return aeron.request(client -> client.addExclusivePublication("aeron:ipc", ++lastStreamId));
    } catch (IOException e) {
      budget.refund(LINK_BYTES);
      throw e;
    }
  }

  /** Frees a log without waiting for its reader, who may be dead. */
  void revoke(ExclusivePublication publication) {
    publication.revoke();
    budget.refund(LINK_BYTES);
  }

  /** Cleans read frames, and moves send limits. */
  @Override
  public void pump() {
    var _ = aeron.pump();
  }

  int sleepCounterId() {
    return sleep.id();
  }

  @Override
  public void setAsleep(boolean asleep) {
    sleep.set(asleep ? ++sleeps : 0);
  }

  @Override
  public void close() {
    aeron.close();
  }
}
