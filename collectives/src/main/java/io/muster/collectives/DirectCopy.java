package io.muster.collectives;

import io.muster.core.internal.Fingerprints;
import io.muster.core.memory.Workspace;
import io.muster.transport.Frame;
import io.muster.transport.FrameType;

/**
 * A gather, scatter, all-gather or all-to-all in one hop, which moves the least data: every block
 * goes straight to the rank that gets it, a piece at a time, to all partners in turn.
 *
 * <p>Two partners send each other the same number of pieces, if need be empty ones, and each runs
 * only a window ahead of the other. Their frames are salted with the lengths that they expect, so
 * counts that only the two of them know are compared too.
 */
final class DirectCopy extends Algorithm {
  private static final int WINDOW = 4;
  private static final int PIECE_BYTES = Frame.MAX_PAYLOAD_BYTES;

  // For each peer, in pieces.
  private final long[] due;
  private final long[] sent;
  private final long[] received;

  private long unfinishedPieces;
  private boolean cleared;

  DirectCopy(Peers peers, Plan plan) {
    super(peers, plan);
    due = new long[peers.size()];
    sent = new long[peers.size()];
    received = new long[peers.size()];
  }

  @Override
  void begin() {
    int self = peers.self();
    unfinishedPieces = 0;
    cleared = false;
    for (int peer = 0; peer < peers.size(); peer++) {
      long out = plan.bytes(self, peer);
      long in = plan.bytes(peer, self);
      boolean talks = peer == self ? in > 0 : plan.isPartner(peer);
      due[peer] = talks ? Math.max(1, Math.ceilDiv(Math.max(out, in), PIECE_BYTES)) : 0;
      sent[peer] = 0;
      received[peer] = 0;
      unfinishedPieces += peer == self ? due[peer] : 2 * due[peer];
      if (plan.kind() == Signature.Kind.UNEVEN_ALL_TO_ALL) {
        peers.salt(peer, self < peer ? Fingerprints.mix(out, in) : Fingerprints.mix(in, out));
      }
    }
  }

  @Override
  int doWork(Workspace workspace) {
    if (!cleared) {
      plan.clearEmptySlots(workspace);
      cleared = true;
    }
    int work = 0;
    for (int distance = 1; distance < peers.size(); distance++) {
      work += send(workspace, peers.around(distance));
    }
    work += copyOwn(workspace);
    for (int distance = 1; distance < peers.size(); distance++) {
      work += receive(workspace, peers.around(-distance));
    }
    unfinishedPieces -= work;
    return work;
  }

  private static int length(long piece, long blockBytes) {
    return Math.clamp(blockBytes - piece * PIECE_BYTES, 0, PIECE_BYTES);
  }

  private int send(Workspace workspace, int peer) {
    long piece = sent[peer];
    if (piece == due[peer]
        || piece >= received[peer] + WINDOW
        || !contribute(
            workspace,
            peer,
            plan.inputOffset(peer) + piece * PIECE_BYTES,
            length(piece, plan.bytes(peers.self(), peer)))) {
      return 0;
    }
    sent[peer]++;
    return 1;
  }

  private int copyOwn(Workspace workspace) {
    int self = peers.self();
    if (sent[self] == due[self]) {
      return 0;
    }
    long piece = sent[self]++;
    workspace.copy(
        plan.inputOffset(self) + piece * PIECE_BYTES,
        plan.outputOffset(self) + piece * PIECE_BYTES,
        length(piece, plan.bytes(self, self)));
    return 1;
  }

  private int receive(Workspace workspace, int peer) {
    long piece = received[peer];
    if (piece == due[peer]) {
      return 0;
    }
    int length = length(piece, plan.bytes(peer, peers.self()));
    Frame frame = peers.peek(peer, FrameType.CONTRIBUTION, length);
    if (frame == null) {
      return 0;
    }
    if (length > 0) {
      workspace.writeOutput(plan.outputOffset(peer) + piece * PIECE_BYTES, frame);
    }
    peers.release(peer);
    received[peer]++;
    return 1;
  }

  @Override
  boolean isDone() {
    return unfinishedPieces == 0 && cleared;
  }
}
