package io.muster.store.index;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;

/** A published version's name and number. Numbers start at 1. */
public record VersionId(String name, long number) {
  void encode(Encoder out) {
    out.putString(name).putLong(number);
  }

  static VersionId decode(Decoder in) {
    return new VersionId(Entry.decodeKey(in), in.getLong());
  }

  @Override
  public String toString() {
    return "version %d of \"%s\"".formatted(number, name);
  }
}
