package io.muster.collectives;

/**
 * The second phase of a collective: every rank says {@code PREPARED}, which means that it holds its
 * result, and learns that all have said so. Run alone, it is the barrier collective.
 *
 * <p>It follows the {@link Dissemination} schedule: {@code ceil(log8 n)} steps, in each of which a
 * rank sends up to seven frames without a payload.
 */
final class CommitBarrier extends Dissemination {
  private boolean linksRequested;

  CommitBarrier(ChunkChannel channel, Plan plan) {
    super(channel, plan);
  }

  /** Starts over. The first time, asks for all its links, which would else open one by one. */
  void begin() {
    for (int stride = 1; !linksRequested && stride < channel.size(); stride *= RADIX) {
      for (int i = 1; i < RADIX && i * stride < channel.size(); i++) {
        channel.lane(channel.around(i * stride)).prepare();
      }
    }
    linksRequested = true;
    restart();
  }

  @Override
  boolean send(int distance, int stride) {
    return channel.signal(channel.around(distance), CollectiveFrameType.PREPARED);
  }

  @Override
  boolean receive(int distance, int stride) {
    return channel.takeSignal(channel.around(-distance), CollectiveFrameType.PREPARED);
  }
}
