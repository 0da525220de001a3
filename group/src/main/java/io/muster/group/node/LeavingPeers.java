package io.muster.group.node;

import static java.util.Objects.requireNonNull;

import io.muster.elastic.MessageType;
import io.muster.transport.ControlSender;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * Lets go of the members that leave in good order. Each stays a voter until every peer has read its
 * frames and is past its last collective: it may be the only one that can show that this one
 * stands.
 */
final class LeavingPeers {
  private final ControlSender post;
  private final GroupLanes lanes;

  /** The members that are leaving, each with the last collective it finished. */
  private final Map<PeerAddress, Long> leavers = new LinkedHashMap<>();

  LeavingPeers(ControlSender post, GroupLanes lanes) {
    this.post = post;
    this.lanes = lanes;
  }

  /** Takes a {@link MessageType#LEAVE} message. */
  void onLeaving(PeerAddress member, Decoder message) {
    leavers.put(member, message.getLong());
    lanes.onLeaving(member, message.getInt(Integer.MIN_VALUE, Integer.MAX_VALUE));
  }

  boolean isIdle() {
    return leavers.isEmpty();
  }

  /** Lets go of the leavers whose last collective is before {@code sequence}. */
  void release(long sequence) {
    if (leavers.isEmpty()) {
      return;
    }
    for (PeerAddress leaver : List.copyOf(leavers.keySet())) {
      if (requireNonNull(leavers.get(leaver)) < sequence && lanes.isRetired(leaver)) {
        leavers.remove(leaver);
        post.send(leaver.incarnation(), Encoder.of(MessageType.LEAVE_ACK));
      }
    }
  }
}
