package io.muster.collectives;

import static io.muster.collectives.CollectiveFrameType.CONTRIBUTION;
import static io.muster.collectives.CollectiveFrameType.RESULT;

import io.muster.collectives.Signature.Kind;
import io.muster.core.memory.BufferPool;
import io.muster.core.memory.Span;
import io.muster.core.workspace.Workspace;
import io.muster.transport.Frame;
import java.util.Arrays;
import java.util.BitSet;
import org.agrona.collections.Int2ObjectHashMap;
import org.agrona.collections.LongArrayQueue;

/**
 * A reduction in which a host sends each chunk across the network once, however many ranks it
 * holds. It runs an all-reduce, a reduce or a reduce-scatter.
 *
 * <p>For each chunk, one rank of every host is that host's <em>leader</em>, and the hosts form a
 * tree, as {@link HostTopology} says. The leaders and the root rotate from chunk to chunk. A chunk
 * passes these stages:
 *
 * <ol>
 *   <li>Ranks <em>contribute</em> the chunk to their host's leader.
 *   <li>Each leader <em>reduces locally</em>. A leaf sends that partial result to its parent.
 *   <li>Any other leader <em>combines</em> it with those of its children, and sends that to its
 *       parent. At the root, the combination is the result.
 *   <li>Each leader <em>shares</em> the result with its children and the ranks of its host. A
 *       receiver that neither needs it nor passes it on gets an empty frame.
 * </ol>
 *
 * <p>So a rank <em>collects</em> each result from the peer that it gave the chunk to. In an
 * all-reduce on {@code h} hosts, {@code 2 (h - 1) S} bytes cross the network in all, or {@code 3 (h
 * - 1) S} for half floats, whose partial results are floats. Within a host of {@code k} ranks, each
 * sends about {@code 2 (k - 1) S / k} bytes. A star takes four steps, and a tree {@code 2 + 2
 * ceil(log8 h)}.
 *
 * <p>Invariant: each stage takes its chunks in order, the contributions on one lane all come from
 * one stage, and no rank touches a chunk more than a window beyond the first that it has yet to
 * share. The window is the same for all. So a receiver can take whatever lies in a link ahead of
 * the earliest unshared result, and the stages cannot block each other.
 */
final class HierarchicalReduction extends Algorithm {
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

  /** The operands of a combination, in an array for each number of them. */
  private final Int2ObjectHashMap<Span[]> partials = new Int2ObjectHashMap<>();

  /** For each peer that has ever owed this rank a result, the chunks for which it does now. */
  private final Int2ObjectHashMap<LongArrayQueue> owed = new Int2ObjectHashMap<>();

  /** The peers that owe this rank a result. */
  private final BitSet owing = new BitSet();

  /**
   * For each chunk of the window that this rank leads, its host's partial result until that is
   * combined. Later it is the result, until that is shared, unless the output has all of it.
   */
  private final Span[] held = new Span[WINDOW];

  /** Holds the result of a combination at the root. */
  private final Span combined = new Span();

  /** Points at the part of a result that belongs in the output. */
  private final Span ownPart = new Span();

  /** How many times wider than its operands a partial result is. */
  private int width;

  /** The next chunk to contribute. */
  private long toContribute;

  /** Of the chunks that this rank leads, the next to reduce locally. */
  private long toReduceLocally;

  /** Of the chunks that this rank leads, the next to combine, or to skip if it is a leaf there. */
  private long toCombine;

  /** Of the chunks that this rank leads, the next to share. */
  private long toShare;

  /** How many of the receivers of {@link #toShare} have been sent it. */
  private int sharedWith;

  HierarchicalReduction(ChunkChannel channel, Plan plan, BufferPool buffers, HostTopology hosts) {
    super(channel, plan);
    this.buffers = buffers;
    this.hosts = hosts;
    localPeers = hosts.peersOf(hosts.own());
    localRank = Arrays.binarySearch(localPeers, channel.self());
    contributions = new Span[localPeers.length];
    Arrays.setAll(held, _ -> new Span());
  }

  Algorithm begin(int partialWidth) {
    assert owing.isEmpty() : "the last reduction is unfinished";
    width = partialWidth;
    chunks.cut(
        plan.byteSize(),
        hosts.chunksPerTurn(),
        MIN_CHUNK_BYTES,
        Frame.MAX_PAYLOAD_BYTES / width,
        Chunks.CACHE_LINE);
    toContribute = 0;
    toReduceLocally = localRank;
    toCombine = localRank;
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
    work += combine(workspace) ? 1 : 0;
    return work + collect(workspace) + share(workspace);
  }

  private boolean isInWindow(long chunk) {
    return chunk < chunks.count() && chunk < toShare + WINDOW;
  }

  private Span held(long chunk) {
    return held[(int) (chunk % WINDOW)];
  }

  /** Returns the leader of the parent host, or -1 at the root. */
  private int parentOf(long chunk) {
    int host = hosts.place(chunk).parent();
    return host < 0 ? -1 : hosts.leader(host, chunk);
  }

  // Up the tree.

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
    owed.computeIfAbsent(peer, _ -> new LongArrayQueue()).addLong(chunk);
    owing.set(peer);
  }

  private boolean reduceLocally(Workspace workspace) {
    long chunk = toReduceLocally;
    if (!isInWindow(chunk) || !findContributions(chunks.length(chunk))) {
      return false;
    }
    boolean isLeaf = hosts.isLeaf(hosts.own(), chunk);
    int length = chunks.length(chunk);
    Span partial =
        isLeaf
            ? channel.claim(parentOf(chunk), CONTRIBUTION, length * width)
            : buffers.fit(held(chunk), length * width);
    if (partial == null) {
      return false;
    }
    workspace.reducePartly(partial, chunks.offset(chunk), contributions, localRank);
    if (isLeaf) {
      commitToParent(chunk);
    }
    for (int localPeer : localPeers) {
      release(localPeer, length);
    }
    toReduceLocally += localPeers.length;
    return true;
  }

  private void commitToParent(long chunk) {
    channel.commit(parentOf(chunk));
    expectResult(parentOf(chunk), chunk);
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

  private boolean combine(Workspace workspace) {
    while (toCombine < toReduceLocally && hosts.isLeaf(hosts.own(), toCombine)) {
      toCombine += localPeers.length;
    }
    long chunk = toCombine;
    if (chunk == toReduceLocally) {
      return false;
    }
    int partialBytes = chunks.length(chunk) * width;
    int[] subtrees = hosts.place(chunk).operands();
    Span[] operands = partials.computeIfAbsent(subtrees.length, Span[]::new);
    for (int i = 0; i < subtrees.length; i++) {
      operands[i] = held(chunk);
      if (!find(hosts.leader(subtrees[i], chunk), partialBytes, operands, i)) {
        return false;
      }
    }
    if (parentOf(chunk) < 0) {
      workspace.reducePartials(
          buffers.fit(combined, chunks.length(chunk)), operands, channel.size());
      buffers.release(held(chunk));
      onResult(workspace, chunk, combined);
    } else {
      Frame partial = channel.claim(parentOf(chunk), CONTRIBUTION, partialBytes);
      if (partial == null) {
        return false;
      }
      workspace.combinePartials(partial, operands);
      buffers.release(held(chunk));
      commitToParent(chunk);
    }
    for (int host : subtrees) {
      release(hosts.leader(host, chunk), partialBytes);
    }
    toCombine += localPeers.length;
    return true;
  }

  // Down the tree.

  private int collect(Workspace workspace) {
    int work = 0;
    for (int peer = owing.nextSetBit(0); peer >= 0; peer = owing.nextSetBit(peer + 1)) {
      LongArrayQueue queue = owed.get(peer);
      long chunk = queue.peekLong();
      int length = resultBytes(hosts.own(), channel.self(), chunk);
      Span result = channel.peekChunk(peer, RESULT, length, 0);
      if (result != null) {
        onResult(workspace, queue.removeLong(), result);
        channel.releaseChunk(peer, length);
        owing.set(peer, !queue.isEmpty());
        work++;
      }
    }
    return work;
  }

  private void onResult(Workspace workspace, long chunk, Span result) {
    int length = outputBytes(channel.self(), chunk);
    if (length > 0) {
      long shift = chunks.offset(chunk) - plan.inputOffset(channel.self());
      workspace.writeOutput(
          Math.max(0, shift), ownPart.pointInto(result, (int) Math.max(0, -shift), length));
    }
    if (plan.kind() != Kind.ALL_REDUCE && hosts.leader(hosts.own(), chunk) == channel.self()) {
      buffers.fit(held(chunk), result.length()).copyFrom(result.segment(), result.offset());
    }
  }

  /** Returns how much of a chunk's result belongs in a peer's output. */
  private int outputBytes(int peer, long chunk) {
    long start = plan.inputOffset(peer);
    long end = start + plan.bytes(channel.self(), peer);
    return chunks.length(chunk, end) - chunks.length(chunk, start);
  }

  /** Returns how much of a chunk's result a peer on a host is sent: all of it, or nothing. */
  private int resultBytes(int host, int peer, long chunk) {
    boolean isNeeded = outputBytes(peer, chunk) > 0;
    if (!isNeeded && peer == hosts.leader(host, chunk)) {
      isNeeded = !hosts.isLeaf(host, chunk);
      for (int localPeer : hosts.peersOf(host)) {
        isNeeded |= outputBytes(localPeer, chunk) > 0;
      }
    }
    return isNeeded ? chunks.length(chunk) : 0;
  }

  /** Sends a result to the leaders of the child hosts, and then to the local peers. */
  private int share(Workspace workspace) {
    long chunk = toShare;
    if (chunk >= toCombine || isOwed(chunk)) {
      return 0;
    }
    int[] subtrees = hosts.place(chunk).operands();
    int work = 0;
    for (; sharedWith < subtrees.length + localPeers.length; sharedWith++, work++) {
      boolean isLocal = sharedWith >= subtrees.length;
      int host = isLocal ? hosts.own() : subtrees[sharedWith];
      int peer = isLocal ? localPeers[sharedWith - subtrees.length] : hosts.leader(host, chunk);
      if (peer != channel.self()
          && !sendResult(workspace, peer, chunk, resultBytes(host, peer, chunk))) {
        return work;
      }
    }
    buffers.release(held(chunk));
    sharedWith = 0;
    toShare += localPeers.length;
    return work + 1;
  }

  private boolean isOwed(long chunk) {
    int parent = parentOf(chunk);
    return parent >= 0 && owing.get(parent) && owed.get(parent).peekLong() == chunk;
  }

  private boolean sendResult(Workspace workspace, int peer, long chunk, int length) {
    if (plan.kind() == Kind.ALL_REDUCE) {
      return channel.sendChunk(workspace, peer, RESULT, chunks.offset(chunk), length);
    }
    Frame frame = channel.claim(peer, RESULT, length);
    if (frame != null) {
      frame.copyFrom(held(chunk).segment(), held(chunk).offset());
      channel.commit(peer);
    }
    return frame != null;
  }

  @Override
  boolean isDone() {
    return toShare >= chunks.count() && toContribute == chunks.count() && owing.isEmpty();
  }

  /** Gives its buffers back. */
  void close() {
    Arrays.stream(held).forEach(buffers::release);
    buffers.release(combined);
  }
}
