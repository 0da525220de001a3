package io.muster.transport.link.aeron;

import io.muster.transport.host.ShmDirectory;
import io.muster.transport.link.LinkContext;
import io.muster.transport.link.LinkProvider;
import java.io.IOException;
import org.agrona.DirectBuffer;
import org.jspecify.annotations.Nullable;

/**
 * A transport whose links share an Aeron driver. The driver starts with the first link.
 *
 * @param <D> the kind of driver
 */
abstract class AeronProvider<D extends AeronProvider.Driver> implements LinkProvider {
  /** What all of a rank's links share. */
  interface Driver {
    /** Says whether arriving frames must wake the rank. A last look for frames may follow. */
    void setAsleep(boolean asleep);

    /** Runs the driver, which has no thread of its own. */
    void pump();

    void close();
  }

  private volatile @Nullable D driver;

  abstract D startDriver(LinkContext local) throws IOException;

  /** Returns the driver, and starts it if this is the first link. */
  final synchronized D driver(LinkContext local) throws IOException {
    D started = driver != null ? driver : startDriver(local);
    driver = started;
    return started;
  }

  /** Runs the driver if it has started. A peer that is attaching to it waits for that. */
  final void pump() {
    if (driver != null) {
      driver.pump();
    }
  }

  @Override
  public final @Nullable String whyUnavailable() {
    Module agrona = DirectBuffer.class.getModule();
    if (Object.class.getModule().isExported("jdk.internal.misc", agrona)) {
      return ShmDirectory.whyUnavailable();
    }
    return "the JVM lacks a flag that Aeron needs. Add --add-opens=java.base/jdk.internal.misc="
        + (agrona.isNamed()
            ? agrona.getName()
            : "ALL-UNNAMED (`muster jvm-options` prints every useful flag)");
  }

  @Override
  public final void setAsleep(boolean asleep) {
    if (driver != null) {
      driver.setAsleep(asleep);
    }
  }

  @Override
  public final void close() {
    if (driver != null) {
      driver.close();
    }
  }
}
