package io.muster.collectives;

import static io.muster.collectives.CollectiveFrameType.CONTRIBUTION;
import static io.muster.collectives.CollectiveFrameType.RESULT;

import io.muster.core.memory.BufferPool;
import io.muster.core.memory.Span;
import io.muster.core.workspace.Workspace;
import io.muster.transport.Frame;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.List;
import org.agrona.collections.LongArrayQueue;

/**
 * An all-reduce in which a host sends each chunk across the network once, however many ranks it
 * holds.
 *
 * <p>For each chunk, one rank of every host is that host's <em>leader</em>, and one host is the
 * chunk's <em>home</em>. Both roles rotate from chunk to chunk. A chunk takes four steps:
 *
 * <ol>
 *   <li>Ranks <em>contribute</em> the chunk to their host's leader.
 *   <li>Each leader <em>reduces locally</em>, and sends that partial result to the home's leader.
 *   <li>That leader <em>completes</em> the chunk, and <em>shares</em> it with the other leaders.
 *   <li>Each leader shares it with the ranks of its host.
 * </ol>
 *
 * <p>So a rank <em>collects</em> each result from the peer that it gave the chunk to. With {@code
 * h} hosts, {@code 2 (h - 1) S} bytes cross the network in all, or {@code 3 (h - 1) S} for half
 * floats, whose partial results are floats. Within a host of {@code k} ranks, each sends about
 * {@code 2 (k - 1) S / k} bytes.
 *
 * <p>Invariant: each stage takes its chunks in order, and no rank touches a chunk more than a
 * window beyond the first that it has yet to share. The window is the same for all. So a receiver
 * can take whatever lies in a link ahead of the earliest unshared result, and the stages cannot
 * block each other.
 */
final class HierarchicalAllReduce extends Algorithm {
  static final int WINDOW = 64;
  static final int MIN_CHUNK_BYTES = 4096;

  private final BufferPool buffers;
  private final HostTopology hosts;

  /** The peers on this rank's host, itself too. */
  private final int[] localPeers;

  /** This rank's index in {@link #localPeers}. */
  private final int localRank;

  private final Chunks chunks = new Chunks();

  /** The operands of a local reduction, by local rank. */
  private final Span[] contributions;

  /** The operands that complete a chunk, by host. */
  private final Span[] partials;

  /** For each peer, the chunks whose results it owes this rank. */
  private final LongArrayQueue[] owed;

  /** This host's partial results of the chunks that this rank has yet to complete. */
  private final ArrayDeque<Span> kept = new ArrayDeque<>();

  /** Buffers for {@link #kept} that are not in use. */
  private final ArrayDeque<Span> spare = new ArrayDeque<>();

  /** How many times wider than its operands a partial result is. */
  private int width;

  /** The next chunk to contribute. */
  private long toContribute;

  /** Of the chunks that this rank leads, the next to reduce locally. */
  private long toReduceLocally;

  /**
   * Of the chunks that this rank leads, the next to complete, or to skip if its home is elsewhere.
   */
  private long toComplete;

  /** Of the chunks that this rank leads, the next to share. */
  private long toShare;

  /** How many of the receivers of {@link #toShare} have been sent it. */
  private int sharedWith;

  /** The results that peers owe this rank, in all. */
  private int uncollected;

  HierarchicalAllReduce(ChunkChannel channel, Plan plan, BufferPool buffers, List<Long> hostIds) {
    super(channel, plan);
    this.buffers = buffers;
    hosts = new HostTopology(hostIds, channel.self());
    localPeers = hosts.localPeers();
    localRank = Arrays.binarySearch(localPeers, channel.self());
    contributions = new Span[localPeers.length];
    partials = new Span[hosts.count()];
    owed = new LongArrayQueue[channel.size()];
    Arrays.setAll(owed, _ -> new LongArrayQueue());
  }

  Algorithm begin(int partialWidth) {
    assert uncollected == 0 && kept.isEmpty() : "the last all-reduce is unfinished";
    width = partialWidth;
    chunks.cut(
        plan.byteSize(),
        channel.size(),
        MIN_CHUNK_BYTES,
        Frame.MAX_PAYLOAD_BYTES / width,
        Chunks.CACHE_LINE);
    toContribute = 0;
    toReduceLocally = localRank;
    toComplete = localRank;
    toShare = localRank;
    return this;
  }

  @Override
  int doWork(Workspace workspace) {
    int work = 0;
    for (int i = 0; i < localPeers.length && contribute(workspace); i++) {
      work++;
    }
    work += reduceLocally(workspace) ? 1 : 0;
    work += complete(workspace) ? 1 : 0;
    return work + collect(workspace) + share(workspace);
  }

  private boolean isInWindow(long chunk) {
    return chunk < chunks.count() && chunk < toShare + WINDOW;
  }

  private boolean contribute(Workspace workspace) {
    if (!isInWindow(toContribute)) {
      return false;
    }
    int leader = hosts.leader(hosts.own(), toContribute);
    if (leader != channel.self()) {
      int length = chunks.length(toContribute);
      if (!channel.sendChunk(
          workspace, leader, CONTRIBUTION, chunks.offset(toContribute), length)) {
        return false;
      }
      expectResult(leader, toContribute);
    }
    toContribute++;
    return true;
  }

  private void expectResult(int peer, long chunk) {
    owed[peer].addLong(chunk);
    uncollected++;
  }

  private boolean reduceLocally(Workspace workspace) {
    long chunk = toReduceLocally;
    if (!isInWindow(chunk) || !findContributions(chunks.length(chunk))) {
      return false;
    }
    int completer = completerOf(chunk);
    int length = chunks.length(chunk);
    Span partial =
        completer == channel.self()
            ? keep(length * width)
            : channel.claim(completer, CONTRIBUTION, length * width);
    if (partial == null) {
      return false;
    }
    workspace.reducePartly(partial, chunks.offset(chunk), contributions, localRank);
    if (completer != channel.self()) {
      channel.commit(completer);
      expectResult(completer, chunk);
    }
    for (int localPeer : localPeers) {
      release(localPeer, length);
    }
    toReduceLocally += localPeers.length;
    return true;
  }

  private int completerOf(long chunk) {
    return hosts.leader(hosts.home(chunk), chunk);
  }

  private boolean findContributions(int length) {
    for (int i = 0; i < localPeers.length; i++) {
      if (!find(localPeers[i], length, contributions, i)) {
        return false;
      }
    }
    return true;
  }

  /** Puts another peer's next operand in the array, or returns false if it has not come. */
  private boolean find(int peer, int length, Span[] operands, int index) {
    if (peer == channel.self()) {
      return true;
    }
    Span chunk = channel.peekChunk(peer, CONTRIBUTION, length, 0);
    if (chunk != null) {
      operands[index] = chunk;
    }
    return chunk != null;
  }

  private void release(int peer, int length) {
    if (peer != channel.self()) {
      channel.releaseChunk(peer, length);
    }
  }

  private Span keep(int length) {
    kept.add(spare.isEmpty() ? new Span() : spare.pop());
    return buffers.fit(kept.getLast(), length);
  }

  private boolean complete(Workspace workspace) {
    while (toComplete < toReduceLocally && completerOf(toComplete) != channel.self()) {
      toComplete += localPeers.length;
    }
    long chunk = toComplete;
    if (chunk == toReduceLocally) {
      return false;
    }
    for (int host = 0; host < hosts.count(); host++) {
      if (!find(hosts.leader(host, chunk), chunks.length(chunk) * width, partials, host)) {
        return false;
      }
    }
    partials[hosts.own()] = kept.getFirst();
    workspace.reducePartials(chunks.offset(chunk), partials, channel.size());
    spare.push(kept.remove());
    for (int host = 0; host < hosts.count(); host++) {
      release(hosts.leader(host, chunk), chunks.length(chunk) * width);
    }
    toComplete += localPeers.length;
    return true;
  }

  private int collect(Workspace workspace) {
    int work = 0;
    for (int peer = 0; peer < owed.length; peer++) {
      LongArrayQueue queue = owed[peer];
      Span result =
          queue.isEmpty()
              ? null
              : channel.peekChunk(peer, RESULT, chunks.length(queue.peekLong()), 0);
      if (result != null) {
        workspace.writeOutput(chunks.offset(queue.removeLong()), result);
        channel.releaseChunk(peer, result.length());
        work++;
      }
    }
    uncollected -= work;
    return work;
  }

  /**
   * Sends a result to the other hosts' leaders, if it was completed here, then to the local peers.
   */
  private int share(Workspace workspace) {
    long chunk = toShare;
    int completer = completerOf(chunk);
    if (chunk >= toComplete
        || (!owed[completer].isEmpty() && owed[completer].peekLong() == chunk)) {
      return 0;
    }
    int leaders = completer == channel.self() ? hosts.count() : 0;
    int work = 0;
    for (; sharedWith < leaders + localPeers.length; sharedWith++, work++) {
      int peer =
          sharedWith < leaders ? hosts.leader(sharedWith, chunk) : localPeers[sharedWith - leaders];
      if (peer != channel.self()
          && !channel.sendChunk(
              workspace, peer, RESULT, chunks.offset(chunk), chunks.length(chunk))) {
        return work;
      }
    }
    sharedWith = 0;
    toShare += localPeers.length;
    return work + 1;
  }

  @Override
  boolean isDone() {
    return toShare >= chunks.count() && toContribute == chunks.count() && uncollected == 0;
  }

  /** Gives its buffers back. */
  void close() {
    kept.forEach(buffers::release);
    spare.forEach(buffers::release);
  }
}
