package io.muster.collectives;

import io.muster.core.memory.Workspace;
import io.muster.transport.Frame;
import io.muster.transport.FrameType;
import java.util.Arrays;

/**
 * Broadcast down a tree, a piece at a time. Places are counted from the root, and the children of
 * place {@code p} are {@code p * fanOut + 1} and on. One piece takes a wide tree, for few hops;
 * more take a narrow one; and so many that filling it is soon done take a chain, in which no rank
 * sends the tensor twice.
 *
 * <p>Nothing flows back by itself, so children acknowledge: a parent runs at most a window ahead.
 */
final class TreeBroadcast extends Algorithm {
  private static final int WIDE = 7;
  private static final int NARROW = 2;
  private static final int CHAIN_PIECES_PER_RANK = 4;
  private static final int WINDOW = 16;
  private static final int PIECES_PER_ACK = WINDOW / 2;

  /** For each child, the pieces it has been sent and the pieces it may be sent. */
  private final long[] sent = new long[WIDE];

  private final long[] allowed = new long[WIDE];

  private int parent;
  private int firstChildPlace;
  private int children;
  private long held;
  private long allowedToParent;

  TreeBroadcast(Peers peers, Plan plan) {
    super(peers, plan);
  }

  @Override
  void begin() {
    pieces.cut(plan.byteSize(), 1, Frame.MAX_PAYLOAD_BYTES);
    int fanOut =
        pieces.count() == 1
            ? WIDE
            : pieces.count() < (long) CHAIN_PIECES_PER_RANK * peers.size() ? NARROW : 1;
    int place = Math.floorMod(peers.self() - plan.root(), peers.size());
    parent = peerAt((place - 1) / fanOut);
    firstChildPlace = place * fanOut + 1;
    children = Math.clamp((long) peers.size() - firstChildPlace, 0, fanOut);
    held = place == 0 ? pieces.count() : 0;
    allowedToParent = place == 0 ? pieces.count() : WINDOW;
    Arrays.fill(sent, 0);
    Arrays.fill(allowed, WINDOW);
  }

  private int peerAt(int place) {
    return (plan.root() + place) % peers.size();
  }

  @Override
  int doWork(Workspace workspace) {
    int work = receive(workspace) + acknowledge();
    for (int child = 0; child < children; child++) {
      work += forward(workspace, child);
    }
    return work;
  }

  private int receive(Workspace workspace) {
    Frame frame =
        held < pieces.count() ? peers.peek(parent, FrameType.RESULT, pieces.length(held)) : null;
    if (frame == null) {
      return 0;
    }
    workspace.writeOutput(pieces.offset(held++), frame);
    peers.release(parent);
    return 1;
  }

  /** Sends only the acknowledgements that the parent will need, so that none is left unread. */
  private int acknowledge() {
    if (allowedToParent >= pieces.count()
        || allowedToParent - held > WINDOW - PIECES_PER_ACK
        || !peers.signal(parent, FrameType.ACK)) {
      return 0;
    }
    allowedToParent += PIECES_PER_ACK;
    return 1;
  }

  private int forward(Workspace workspace, int child) {
    int peer = peerAt(firstChildPlace + child);
    long piece = sent[child];
    if (piece == held) {
      return 0;
    }
    if (piece == allowed[child]) {
      if (!peers.takeSignal(peer, FrameType.ACK)) {
        return 0;
      }
      allowed[child] += PIECES_PER_ACK;
    }
    Frame frame = peers.claim(peer, FrameType.RESULT, pieces.length(piece));
    if (frame == null) {
      return 0;
    }
    workspace.readOutput(pieces.offset(piece), frame);
    peers.commit(peer);
    sent[child]++;
    return 1;
  }

  @Override
  boolean isDone() {
    for (int child = 0; child < children; child++) {
      if (sent[child] < pieces.count()) {
        return false;
      }
    }
    return held == pieces.count();
  }
}
