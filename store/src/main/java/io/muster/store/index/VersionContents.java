package io.muster.store.index;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.List;

/**
 * The tensors of a published version.
 *
 * @param identity a random number. A version's own number can be given again, after a restart of
 *     the store or a publication that a failed leader had not got confirmed
 * @param tensors none if the version has gone
 */
public record VersionContents(long identity, List<Entry> tensors) {
  public static final VersionContents GONE = new VersionContents(0, List.of());

  Encoder encode() {
    return new Encoder().putLong(identity).putList(tensors, Entry::encode);
  }

  static VersionContents decode(Decoder in) {
    return new VersionContents(in.getLong(), Entry.decodeAll(in));
  }
}
