package io.muster.collectives;

import io.muster.core.memory.Span;
import io.muster.core.workspace.Workspace;
import io.muster.transport.Frame;
import java.util.ArrayDeque;
import java.util.Arrays;
import org.agrona.collections.LongArrayQueue;

/**
 * An all-reduce in which a host sends each chunk across the network once, however many ranks it
 * holds.
 *
 * <p>For each chunk, every host has an <em>agent</em>, and one host is its <em>home</em>.
 *
 * <ol>
 *   <li>Ranks <em>contribute</em> the chunk to their host's agent.
 *   <li>The agent <em>condenses</em> those into a partial result, for the home's agent.
 *   <li>That one <em>completes</em> the chunk from the partial results.
 *   <li>The result goes back the way that the chunk came: agents <em>share</em> it, and ranks
 *       <em>collect</em> it from whomever they gave the chunk to.
 * </ol>
 *
 * <p>Each stage takes its chunks in order. No rank touches one more than a window beyond the first
 * that it has yet to share, and the window is the same for all. So whatever lies ahead of the
 * earliest unshared result in a link, its receiver can take, and the stages cannot block each
 * other.
 */
final class HierarchicalAllReduce extends Algorithm {
  private static final int WINDOW = 64;
  private static final int MIN_CHUNK_BYTES = 4096;

  private final HostTopology hosts;
  private final int[] localPeers;
  private final int localRank;
  private final Chunks chunks = new Chunks();
  private final Span[] contributions;
  private final Span[] partials;

  /** For each peer, the chunks whose results it owes this rank. */
  private final LongArrayQueue[] owed;

  /** This host's partial results of the chunks that this rank has yet to complete. */
  private final ArrayDeque<Span> kept = new ArrayDeque<>();

  private final ArrayDeque<Span> spare = new ArrayDeque<>();

  private int width;

  // The next chunk of each stage. The last three pass only those for which this rank is the agent.
  private long toContribute;
  private long toReduceLocally;
  private long toComplete;
  private long toShare;

  private int sharedWith;
  private int uncollected;

  HierarchicalAllReduce(Peers peers, Plan plan, HostTopology hosts) {
    super(peers, plan);
    this.hosts = hosts;
    localPeers = hosts.localPeers();
    localRank = Arrays.binarySearch(localPeers, peers.self());
    contributions = new Span[localPeers.length];
    partials = new Span[hosts.count()];
    owed = new LongArrayQueue[peers.size()];
    Arrays.setAll(owed, _ -> new LongArrayQueue());
  }

  /** Returns whether it suits a collective, whose partial results are this much wider. */
  boolean suits(int partialWidth) {
    width = partialWidth;
    return width > 0 && hosts.haveTwoLevels();
  }

  @Override
  void begin() {
    chunks.cut(plan.byteSize(), peers.size(), MIN_CHUNK_BYTES, Frame.MAX_PAYLOAD_BYTES / width);
    for (LongArrayQueue queue : owed) {
      queue.clear();
    }
    while (!kept.isEmpty()) {
      spare.push(kept.remove());
    }
    toContribute = 0;
    toReduceLocally = localRank;
    toComplete = localRank;
    toShare = localRank;
    sharedWith = 0;
    uncollected = 0;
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
    if (leader != peers.self()) {
      Frame frame =
          peers.claim(leader, CollectiveFrameType.CONTRIBUTION, chunks.length(toContribute));
      if (frame == null) {
        return false;
      }
      workspace.readInput(chunks.offset(toContribute), frame);
      handOver(leader, toContribute);
    }
    toContribute++;
    return true;
  }

  private void handOver(int peer, long chunk) {
    peers.commit(peer);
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
        completer == peers.self()
            ? keep(length * width)
            : peers.claim(completer, CollectiveFrameType.CONTRIBUTION, length * width);
    if (partial == null) {
      return false;
    }
    workspace.reducePartly(partial, chunks.offset(chunk), contributions, localRank);
    if (completer != peers.self()) {
      handOver(completer, chunk);
    }
    for (int localPeer : localPeers) {
      release(localPeer);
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
    if (peer == peers.self()) {
      return true;
    }
    Frame frame = peers.peek(peer, CollectiveFrameType.CONTRIBUTION, length);
    if (frame != null) {
      operands[index] = frame;
    }
    return frame != null;
  }

  private void release(int peer) {
    if (peer != peers.self()) {
      peers.release(peer);
    }
  }

  private Span keep(int length) {
    kept.add(spare.isEmpty() ? Span.allocate(Frame.MAX_PAYLOAD_BYTES) : spare.pop());
    return kept.getLast().resize(length);
  }

  private boolean complete(Workspace workspace) {
    while (toComplete < toReduceLocally && completerOf(toComplete) != peers.self()) {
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
    workspace.reducePartials(chunks.offset(chunk), partials, peers.size());
    spare.push(kept.remove());
    for (int host = 0; host < hosts.count(); host++) {
      release(hosts.leader(host, chunk));
    }
    toComplete += localPeers.length;
    return true;
  }

  private int collect(Workspace workspace) {
    int work = 0;
    for (int peer = 0; peer < owed.length; peer++) {
      LongArrayQueue queue = owed[peer];
      Frame frame =
          queue.isEmpty()
              ? null
              : peers.peek(peer, CollectiveFrameType.RESULT, chunks.length(queue.peekLong()));
      if (frame != null) {
        workspace.writeOutput(chunks.offset(queue.removeLong()), frame);
        peers.release(peer);
        work++;
      }
    }
    uncollected -= work;
    return work;
  }

  /**
   * Sends a result to the other hosts' agents, if it was completed here, then to the neighbours.
   */
  private int share(Workspace workspace) {
    long chunk = toShare;
    int completer = completerOf(chunk);
    if (chunk >= toComplete
        || (!owed[completer].isEmpty() && owed[completer].peekLong() == chunk)) {
      return 0;
    }
    int leaders = completer == peers.self() ? hosts.count() : 0;
    int work = 0;
    for (; sharedWith < leaders + localPeers.length; sharedWith++, work++) {
      int peer =
          sharedWith < leaders ? hosts.leader(sharedWith, chunk) : localPeers[sharedWith - leaders];
      if (peer != peers.self()
          && !peers.send(
              workspace,
              peer,
              CollectiveFrameType.RESULT,
              chunks.offset(chunk),
              chunks.length(chunk))) {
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
}
