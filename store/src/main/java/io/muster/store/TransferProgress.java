package io.muster.store;

import io.muster.formats.Payload;

/** Counts the bytes that one call reads from its payloads, and reports them. Thread-safe. */
final class TransferProgress {
  private static final long STEP_BYTES = 32 << 20;

  private final StoreFiles.Progress listener;
  private final long total;
  private long done;

  TransferProgress(StoreFiles.Progress listener, long total) {
    this.listener = listener;
    this.total = total;
  }

  Payload counted(Payload bytes) {
    return new Payload(
        bytes.size(),
        (offset, target) -> {
          for (long at = 0; at < target.byteSize(); at += STEP_BYTES) {
            long length = Math.min(STEP_BYTES, target.byteSize() - at);
            bytes.read(offset + at, target.asSlice(at, length));
            add(length);
          }
        });
  }

  /** Bytes can be read twice, after a fault, so the count stops at the total. */
  private synchronized void add(long bytes) {
    done = Math.min(total, done + bytes);
    listener.onProgress(done, total);
  }

  void finish() {
    add(total);
  }
}
