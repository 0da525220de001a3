package io.muster.spawn;

import io.muster.core.internal.Threads;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.time.Duration;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;

/** Reads one of a process's pipes on a thread of its own, and passes it on line by line. */
final class LineReader {
  /** A longer line is passed on in parts. */
  private static final int MAX_LINE_BYTES = 64 << 20;

  private static final Duration POLL = Duration.ofMillis(50);

  /** After this many polls in which one read has not returned, the pipe counts as empty. */
  private static final int POLLS_UNTIL_EMPTY = 10;

  private final InputStream source;
  private final Consumer<byte[]> lines;
  private final Thread thread;

  /** How often a read has begun or returned. It is odd during a read. */
  private final AtomicLong steps = new AtomicLong();

  private final ByteArrayOutputStream line = new ByteArrayOutputStream();
  private boolean endsInReturn;

  LineReader(String name, InputStream source, Consumer<byte[]> lines, Runnable atEnd) {
    this.source = source;
    this.lines = lines;
    thread =
        Threads.daemon(
            name,
            () -> {
              readAll();
              atEnd.run();
            });
    thread.start();
  }

  private void readAll() {
    byte[] buffer = new byte[8192];
    try (source) {
      for (int length = 0; length >= 0; ) {
        take(buffer, length);
        steps.incrementAndGet();
        length = source.read(buffer);
        steps.incrementAndGet();
      }
    } catch (IOException ended) {
      // The pipe went with its process.
    }
    endLine();
  }

  private synchronized void take(byte[] bytes, int length) {
    for (int i = 0; i < length; i++) {
      // A carriage return also ends a line, or a progress bar would not show until it is full.
      if (endsInReturn && bytes[i] != '\n') {
        endLine();
      }
      line.write(bytes[i]);
      endsInReturn = bytes[i] == '\r';
      if (bytes[i] == '\n' || line.size() == MAX_LINE_BYTES) {
        endLine();
      }
    }
  }

  private synchronized void endLine() {
    if (line.size() > 0) {
      lines.accept(line.toByteArray());
      line.reset();
    }
  }

  /**
   * Waits until all that a process wrote before it ended has been passed on, however slowly that is
   * taken. It does not wait for the end of the pipe, which a child of the process may hold open.
   */
  void awaitDrained() {
    long last = -1;
    for (int polls = 0;
        polls < POLLS_UNTIL_EMPTY && !Threads.uninterruptibly(() -> thread.join(POLL)); ) {
      long now = steps.get();
      polls = now == last && now % 2 == 1 ? polls + 1 : 0;
      last = now;
    }
    endLine();
  }
}
