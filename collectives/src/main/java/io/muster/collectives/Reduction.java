package io.muster.collectives;

import io.muster.core.memory.Span;
import io.muster.core.workspace.Workspace;
import io.muster.transport.Frame;

/**
 * An algorithm in which a rank combines whole sets of contributions, straight out of its links or
 * their shared buffers.
 */
abstract class Reduction extends Algorithm {
  /** The most chunks that a rank sends each peer beyond those that it has folded. */
  static final int MAX_WINDOW = 16;

  /** Those chunks together are no longer than this. */
  static final int MAX_WINDOW_BYTES = MAX_WINDOW * Frame.MAX_PAYLOAD_BYTES;

  /**
   * The longest chunk where ranks can have shared buffers. Each chunk is a trip through cold Java
   * code.
   */
  private static final int LONG_CHUNK_BYTES = 8 * Frame.MAX_PAYLOAD_BYTES;

  static final int NO_LIMIT = Integer.MAX_VALUE;

  /** How many chunks it sends, or folds, at a time. They share a fence, or a system call. */
  static final int BURST = 4;

  final ChunkChannel channel;
  final Chunks chunks = new Chunks();

  /** One chunk from each peer, once {@link ChunkChannel#collect} has said so. */
  final Span[] operands;

  /** How many chunks a rank may send each peer beyond those that it has folded. */
  int window;

  /** How much of the next chunk has been folded. */
  private int reducedOfChunk;

  Reduction(Peers peers, Plan plan, ChunkChannel channel) {
    super(peers, plan);
    this.channel = channel;
    operands = new Span[peers.size()];
  }

  /** Moves a few chunks, and returns how many. */
  abstract int moveChunks(Workspace workspace);

  /** A frame that moves only a part of a chunk is work too. */
  @Override
  final int doWork(Workspace workspace) {
    return moveChunks(workspace) + (channel.takeHasRead() ? 1 : 0);
  }

  /**
   * Cuts the tensor as {@link Chunks#cut} does, and sets the window, which is wider if frames take
   * long to cross.
   */
  final void cut(long bytes, int ways, int minBytes, int windowWithinHost) {
    chunks.cut(
        bytes,
        ways,
        minBytes,
        channel.suitsLongChunks() ? LONG_CHUNK_BYTES : Frame.MAX_PAYLOAD_BYTES);
    window =
        chunks.count() > 1 && peers.isHighLatency()
            ? maxWindow()
            : Math.min(windowWithinHost, maxWindow());
    reducedOfChunk = 0;
  }

  /** Returns whom the n-th frame goes to, when each peer is sent one in turn. */
  final int peerOfFrame(int n) {
    return peers.around(n % (peers.size() - 1) + 1);
  }

  /** Returns which of its chunk's frames that is. */
  final int indexOfFrame(int n) {
    return n / (peers.size() - 1);
  }

  /** Returns the widest window that any rank may have in this collective. */
  final int maxWindow() {
    return Math.min(MAX_WINDOW, MAX_WINDOW_BYTES / chunks.chunkBytes());
  }

  /**
   * Reduces as much of a chunk into the output as has come, and returns whether that was all of it.
   *
   * @param limit how much of the chunk may be overwritten yet, in whole frames
   * @param sharedBufferOffset where on this rank's shared buffer, if it has one, the result goes
   *     too; or -1
   */
  final boolean reduce(
      Workspace workspace,
      long inputOffset,
      long outputOffset,
      int length,
      int limit,
      long sharedBufferOffset) {
    for (int come;
        reducedOfChunk < limit
            && (come = channel.collect(operands, length, reducedOfChunk)) >= 0; ) {
      int bytes = Math.min(come, limit - reducedOfChunk);
      int done = reducedOfChunk;
      Span room =
          sharedBufferOffset < 0 ? null : channel.resultRoom(sharedBufferOffset + done, bytes);
      workspace.reduce(
          inputOffset + done, outputOffset + done, bytes, operands, peers.self(), room, true);
      channel.releaseAll(bytes);
      if (done + bytes == length) {
        reducedOfChunk = 0;
        return true;
      }
      reducedOfChunk += bytes;
    }
    return false;
  }
}
