package io.muster.p2p;

import static java.util.Objects.requireNonNull;

import io.muster.transport.Frame;
import io.muster.transport.Lane;
import io.muster.transport.chunk.FrameSink;
import org.jspecify.annotations.Nullable;

/**
 * The long message that is moving in one direction between this rank and a peer. It addresses the
 * frames of that transfer.
 */
final class CurrentMessage implements FrameSink {
  private final Lane lane;

  /** The send or the receive, or null if none is moving. */
  @Nullable Transfer transfer;

  CurrentMessage(Lane lane) {
    this.lane = lane;
  }

  @Override
  public Lane lane() {
    return lane;
  }

  @Override
  public @Nullable Frame claim(int length) {
    Transfer own = requireNonNull(transfer);
    return lane.claimPushed(P2pFrameType.TRANSFER.ordinal(), length, own.id, own.tag);
  }
}
