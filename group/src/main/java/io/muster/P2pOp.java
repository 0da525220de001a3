package io.muster;

import io.muster.core.Tensor;
import io.muster.p2p.Transfer;

/** One send or receive in a {@link ProcessGroup#batch}. It may be used in any number of batches. */
public final class P2pOp {
  private final boolean isSend;
  private final Tensor tensor;
  private final int peer;
  private final int tag;

  private P2pOp(boolean isSend, Tensor tensor, int peer, int tag) {
    this.isSend = isSend;
    this.tensor = tensor;
    this.peer = peer;
    this.tag = tag;
  }

  /** Returns a send with tag 0. */
  public static P2pOp send(Tensor tensor, int peer) {
    return send(tensor, peer, 0);
  }

  /** Returns a send. */
  public static P2pOp send(Tensor tensor, int peer, int tag) {
    return new P2pOp(true, tensor, peer, tag);
  }

  /** Returns a receive with tag 0. */
  public static P2pOp recv(Tensor tensor, int peer) {
    return recv(tensor, peer, 0);
  }

  /** Returns a receive, from a rank or from {@link ProcessGroup#ANY_SOURCE}. */
  public static P2pOp recv(Tensor tensor, int peer, int tag) {
    return new P2pOp(false, tensor, peer, tag);
  }

  Transfer toTransfer(CallFactory calls) {
    return isSend ? calls.send(tensor, peer, tag) : calls.recv(tensor, peer, tag);
  }

  @Override
  public String toString() {
    return "P2pOp.%s(%s, %d, %d)".formatted(isSend ? "send" : "recv", tensor, peer, tag);
  }
}
