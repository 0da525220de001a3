package io.muster.group.node;

import io.muster.core.internal.Fingerprints;
import io.muster.elastic.Roster;
import io.muster.elastic.Topic;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;

/**
 * All that a node needs to take part in a subgroup.
 *
 * @param topRound a round of the top group in or before which all the members were admitted
 */
record Charter(Key key, String name, int depth, int topRound, Roster roster) {
  /**
   * Names a subgroup alike on all its members, with no need to ask.
   *
   * @param family a digest of the parent and the listed processes
   * @param serial how many of that family each member has made before
   */
  record Key(long family, int serial) {
    long id() {
      return Fingerprints.mix(family, serial);
    }

    Encoder wrap(Encoder message) {
      return Encoder.of(Topic.SUBGROUP).putLong(family).putInt(serial).append(message);
    }

    static Key decode(Decoder in) {
      return new Key(in.getLong(), in.getInt(0, Integer.MAX_VALUE));
    }
  }

  Encoder encode(Encoder out) {
    roster.encode(out.putString(name).putInt(depth).putInt(topRound));
    return out;
  }

  static Charter decode(Key key, Decoder in) {
    return new Charter(
        key,
        in.getString(Decoder.MAX_TEXT_BYTES),
        in.getInt(1, Integer.MAX_VALUE),
        in.getInt(0, Integer.MAX_VALUE),
        Roster.decode(in));
  }
}
