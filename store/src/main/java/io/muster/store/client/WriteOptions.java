package io.muster.store.client;

import io.muster.formats.Payload;
import io.muster.store.index.Entry;
import java.util.List;

/** How a value is to be kept. */
public record WriteOptions(int replicas, boolean pinned) {
  public NewValue valueOf(String key, Entry.Kind kind, Payload bytes) {
    return new NewValue(new Entry(key, kind, bytes.size(), 0, replicas, pinned, List.of()), bytes);
  }
}
