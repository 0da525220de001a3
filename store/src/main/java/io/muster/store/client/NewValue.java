package io.muster.store.client;

import io.muster.formats.Payload;
import io.muster.store.index.Entry;

/**
 * A value to be written.
 *
 * @param entry what the index is to record, with the copies that exist already
 * @param bytes what each copy is to hold
 * @param copies how many copies to have when the write returns. Repair makes any further replicas
 */
public record NewValue(Entry entry, Payload bytes, int copies) {
  public NewValue(Entry entry, Payload bytes) {
    this(entry, bytes, entry.replicas());
  }
}
