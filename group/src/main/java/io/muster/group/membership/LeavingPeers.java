package io.muster.group.membership;

import static java.util.Objects.requireNonNull;

import io.muster.elastic.MessageType;
import io.muster.group.peers.GroupLanes;
import io.muster.transport.ControlSender;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * The other members that are in their {@link LeaveProtocol}. This rank acknowledges a leave once it
 * has read that member's last frame, and is past that member's last collective.
 */
public final class LeavingPeers {
  private final ControlSender sender;
  private final GroupLanes lanes;

  /** For each member that is leaving, the number of the last collective that it committed. */
  private final Map<PeerAddress, Long> lastCommitted = new LinkedHashMap<>();

  public LeavingPeers(ControlSender sender, GroupLanes lanes) {
    this.sender = sender;
    this.lanes = lanes;
  }

  /** Takes a {@link MessageType#LEAVE} message. */
  public void onLeave(PeerAddress member, Decoder message) {
    lastCommitted.put(member, message.getLong());
    lanes.onLeaving(member, message.getInt(Integer.MIN_VALUE, Integer.MAX_VALUE));
  }

  public boolean isIdle() {
    return lastCommitted.isEmpty();
  }

  /** Acknowledges the members whose last collective is before {@code sequence}. */
  public void acknowledgeBefore(long sequence) {
    if (lastCommitted.isEmpty()) {
      return;
    }
    for (PeerAddress member : List.copyOf(lastCommitted.keySet())) {
      if (requireNonNull(lastCommitted.get(member)) < sequence && lanes.isDrained(member)) {
        lastCommitted.remove(member);
        sender.send(member.incarnation(), Encoder.of(MessageType.LEAVE_ACK));
      }
    }
  }
}
