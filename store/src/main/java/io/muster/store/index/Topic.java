package io.muster.store.index;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;

/**
 * Something that a client can wait for.
 *
 * @param isVersion whether it is a new version of a name, rather than a value under a key
 */
public record Topic(boolean isVersion, String name) {
  public void encode(Encoder out) {
    out.putBoolean(isVersion).putString(name);
  }

  public static Topic decode(Decoder in) {
    return new Topic(in.getBoolean(), Entry.decodeKey(in));
  }
}
