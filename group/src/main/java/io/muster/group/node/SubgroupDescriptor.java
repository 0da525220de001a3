package io.muster.group.node;

import io.muster.core.internal.Fingerprints;
import io.muster.elastic.Membership;
import io.muster.elastic.MessageType;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import org.jspecify.annotations.Nullable;

/**
 * All that a node needs to take part in a subgroup.
 *
 * @param parent null for the root group
 * @param parentGeneration in which it was made
 * @param rootRound a round of the root group in or before which all the members were admitted
 */
record SubgroupDescriptor(
    Key key,
    @Nullable Key parent,
    int parentGeneration,
    String name,
    int depth,
    int rootRound,
    Membership membership) {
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
      return encode(Encoder.of(MessageType.SUBGROUP)).append(message);
    }

    Encoder encode(Encoder out) {
      return out.putLong(family).putInt(serial);
    }

    static Key decode(Decoder in) {
      return new Key(in.getLong(), in.getInt(0, Integer.MAX_VALUE));
    }
  }

  Encoder encode(Encoder out) {
    out.putBoolean(parent != null);
    if (parent != null) {
      parent.encode(out);
    }
    membership.encode(out.putInt(parentGeneration).putString(name).putInt(depth).putInt(rootRound));
    return out;
  }

  static SubgroupDescriptor decode(Key key, Decoder in) {
    return new SubgroupDescriptor(
        key,
        in.getBoolean() ? Key.decode(in) : null,
        in.getInt(0, Integer.MAX_VALUE),
        in.getString(Decoder.MAX_TEXT_BYTES),
        in.getInt(1, Integer.MAX_VALUE),
        in.getInt(0, Integer.MAX_VALUE),
        Membership.decode(in));
  }
}
