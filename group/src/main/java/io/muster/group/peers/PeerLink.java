package io.muster.group.peers;

import io.muster.transport.LinkMux;
import io.muster.transport.PeerAddress;
import org.jspecify.annotations.Nullable;

/** The data link to one member, and how far that member is from being gone. */
final class PeerLink {
  /** The stages in which a member goes, in their order. */
  enum State {
    OPEN,
    /** It leaves in good order, so its link may close at any time. */
    LEAVING,
    /** It will never act again, but some of its frames may not have been read. */
    DRAINING,
    /** Its last frame has been read. */
    DRAINED
  }

  final int rank;
  final PeerAddress address;
  final LinkMux mux;

  /** Whether {@link PeerLinks} visits it in each cycle. */
  boolean isInUse;

  private State state = State.OPEN;
  private @Nullable String lossCause;
  private @Nullable Long disconnectedNs;
  private boolean reportedBroken;

  PeerLink(int rank, PeerAddress address, LinkMux mux) {
    this.rank = rank;
    this.address = address;
    this.mux = mux;
  }

  State state() {
    return state;
  }

  /** Returns why the member is going, as the end of a sentence about it; null while it is not. */
  @Nullable String lossCause() {
    return lossCause;
  }

  /** Moves on to a stage, unless it is further. The first cause that is given stays. */
  void advanceTo(State next, @Nullable String cause) {
    state = next.compareTo(state) > 0 ? next : state;
    lossCause = lossCause != null ? lossCause : cause;
  }

  /**
   * Returns true, once, when the link is found broken for good while its member seems to live. A
   * link without a connection, or whose connections bring nothing, is being redialled, and is given
   * up only after a timeout.
   */
  boolean hasJustBroken(long nowNs, long timeoutNs) {
    if (state != State.OPEN || reportedBroken) {
      return false;
    }
    if (mux.whyDisconnected() == null) {
      disconnectedNs = null;
    } else if (disconnectedNs == null) {
      disconnectedNs = nowNs;
    }
    reportedBroken =
        mux.fault() != null
            || mux.stalledNs() >= timeoutNs
            || (disconnectedNs != null && nowNs - disconnectedNs >= timeoutNs);
    return reportedBroken;
  }

  boolean isBroken() {
    return reportedBroken;
  }
}
