package io.muster.group;

import io.muster.core.internal.Fingerprints;
import io.muster.elastic.Membership;
import io.muster.elastic.MessageType;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import org.jspecify.annotations.Nullable;

/**
 * All that a node needs to take part in a subgroup.
 *
 * @param parent null if the parent is the root group
 * @param parentGeneration the parent's generation when the subgroup was made
 * @param rootRound a round of the root group by which all the members had been admitted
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
   * Identifies a subgroup. Every member works out the same key, with no need to ask the others.
   *
   * @param family a digest of the parent and of the listed processes
   * @param serial how many subgroups of that family each member has made before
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
