package io.muster.collectives;

import io.muster.core.workspace.Workspace;

/**
 * The schedule by which every rank hears, directly or not, from every other, in the fewest steps.
 *
 * <p>In a step with stride {@code s}, a rank sends one frame to each of the ranks {@code s, 2s, ...
 * 7s} places on, and receives one from each of those as many places back. The stride starts at 1
 * and grows eightfold with each step, so up to eight ranks need one step, and {@code n} ranks
 * {@code ceil(log8 n)}.
 *
 * <p>Invariant: when a step begins, a rank has heard from the {@code s} ranks that end with itself,
 * and its frames speak for all of them.
 */
abstract class Dissemination extends Algorithm {
  static final int RADIX = 8;

  private int stride;

  /** The frames that this rank has sent in the current step. */
  private int sentFrames;

  /** The frames that this rank has received in the current step. */
  private int receivedFrames;

  Dissemination(ChunkChannel channel, Plan plan) {
    super(channel, plan);
  }

  /** Sends the frame for the rank {@code distance} places on, or returns false if it must wait. */
  abstract boolean send(int distance, int stride);

  /**
   * Takes the frame of the rank {@code distance} places back, or returns false if it has not come.
   */
  abstract boolean receive(int distance, int stride);

  final void restart() {
    stride = 1;
    sentFrames = 0;
    receivedFrames = 0;
  }

  @Override
  int doWork(Workspace workspace) {
    int partners = Math.min(RADIX - 1, (channel.size() - 1) / stride);
    int work = 0;
    for (; sentFrames < partners && send((sentFrames + 1) * stride, stride); work++) {
      sentFrames++;
    }
    for (; receivedFrames < partners && receive((receivedFrames + 1) * stride, stride); work++) {
      receivedFrames++;
    }
    if (partners > 0 && sentFrames == partners && receivedFrames == partners) {
      stride *= RADIX;
      sentFrames = 0;
      receivedFrames = 0;
    }
    return work;
  }

  @Override
  boolean isDone() {
    return stride >= channel.size();
  }
}
