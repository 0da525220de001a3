package io.muster.elastic.rendezvous;

import io.muster.core.internal.Ranks;
import io.muster.transport.Contact;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;

/**
 * A process's claim to a rank: the one message that a rendezvous client sends.
 *
 * @param serverId the server it is meant for, or {@link RendezvousServer#ANY}
 */
record Claim(long serverId, int rank, int size, Contact contact) {
  Encoder encode() {
    Encoder out = new Encoder().putLong(serverId).putInt(size).putInt(rank);
    contact.encode(out);
    return out;
  }

  static Claim decode(Decoder in) {
    long serverId = in.getLong();
    int size = in.getInt(1, Ranks.MAX_SIZE);
    return new Claim(serverId, in.getInt(0, size - 1), size, Contact.decode(in));
  }
}
