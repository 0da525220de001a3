package io.muster.store.index;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;

/**
 * The identity of one call that changes the index. A ticket is <em>open</em> until a command has
 * used it, its client has cancelled it, or its session has ended. Only a command with an open
 * ticket takes effect, so a request may be repeated, and one that arrives late changes nothing.
 *
 * <p>Nodes reserve blocks under a ticket too. Once it is closed, the index can never come to refer
 * to a block that it does not refer to already.
 *
 * @param slot a number that no other open ticket of the session has
 * @param sequence higher than that of every earlier ticket in the slot
 */
public record Ticket(long session, int slot, long sequence) {
  public void encode(Encoder out) {
    out.putLong(session).putInt(slot).putLong(sequence);
  }

  public static Ticket decode(Decoder in) {
    return new Ticket(in.getLong(), in.getInt(0, Integer.MAX_VALUE), in.getLong());
  }
}
