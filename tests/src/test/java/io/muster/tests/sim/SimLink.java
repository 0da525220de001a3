package io.muster.tests.sim;

import io.muster.collectives.CollectiveFrameType;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.core.memory.SharedHeap;
import io.muster.core.memory.Span;
import io.muster.transport.Frame;
import io.muster.transport.Link;
import io.muster.transport.MappedHeaps;
import io.muster.transport.RemoteKey;
import io.muster.transport.RemoteMemory;
import java.lang.foreign.MemorySegment;
import java.util.ArrayDeque;
import java.util.List;

/** One end of a simulated data link: frames take time, and only a few fit. */
final class SimLink implements Link, RemoteMemory {
  private record InFlight(long arrivalNs, MemorySegment bytes) {}

  private final World world;
  private final SimProcess owner;
  private final SimProcess peer;
  private final int capacity;
  private final ArrayDeque<InFlight> incoming = new ArrayDeque<>();

  private MemorySegment claimed;
  private long lastArrivalNs;

  /** Whether this end has mapped the peer's shared heap. */
  private final boolean mapsPeer;

  private boolean refused;

  /** Whether the frames that are sent to this end vanish, and nobody is told. */
  boolean losesAll;

  SimLink(World world, SimProcess owner, SimProcess peer) {
    this.world = world;
    this.owner = owner;
    this.peer = peer;
    capacity = 1 + world.random.nextInt(6);
    mapsPeer =
        world.usesSharedHeaps
            && owner.network.self().host() == peer.network.self().host()
            && !world.oneIn(20);
  }

  @Override
  public boolean claim(int payloadBytes, Frame frame) {
    if (peer.network.linkTo(owner).incoming.size() >= capacity) {
      return false;
    }
    claimed = world.arena.allocate(Frame.footprint(payloadBytes));
    frame.pointAtRoom(claimed, 0, payloadBytes);
    return true;
  }

  @Override
  public void commit() {
    if (owner.maySend(false) && !peer.network.linkTo(owner).losesAll) {
      Frame frame = new Frame();
      frame.pointAtFrame(claimed, 0);
      owner.network.frames++;
      peer.network.frames++;
      CollectiveFrameType type = frame.isPushed() ? null : CollectiveFrameType.of(frame);
      if (frame.detail() != 0
          && (type == CollectiveFrameType.CONTRIBUTION || type == CollectiveFrameType.RESULT)) {
        world.checker.count(
            type
                + "s in "
                + List.of("frames", "undo copies", "tensors", "staging buffers")
                    .get(frame.detail()));
      }
      lastArrivalNs = world.arrivalNs(owner, peer, lastArrivalNs);
      peer.network.linkTo(owner).incoming.add(new InFlight(lastArrivalNs, claimed));
      world.at(lastArrivalNs, peer::wake);
    }
  }

  @Override
  public boolean peek(Frame frame) {
    InFlight next = incoming.peek();
    if (next == null || next.arrivalNs > world.nowNs) {
      return false;
    }
    frame.pointAtFrame(next.bytes, 0);
    return true;
  }

  @Override
  public void release() {
    incoming.remove();
    peer.wake();
  }

  @Override
  public boolean flush() {
    return true;
  }

  @Override
  public RemoteMemory remoteMemory(Kind kind) {
    if (kind == Kind.CROSS_MEMORY) {
      return this;
    }
    return !world.usesSharedHeaps
        ? RemoteMemory.NONE
        : new MappedHeaps(
            peer.network.linkTo(owner).mapsPeer ? owner.network.sharedHeap() : SharedHeap.NONE,
            mapsPeer ? peer.network.pages.open().asReadOnly() : MemorySegment.NULL);
  }

  @Override
  public boolean canExport(Memory source) {
    return !refused && source instanceof HostMemory && source.segment().isNative();
  }

  @Override
  public void startExport(Memory source, long offset, long length, RemoteKey key) {
    key.set(Kind.CROSS_MEMORY, length, source.address() + offset);
  }

  @Override
  public void onRefused() {
    refused = true;
  }

  @Override
  public int maxReadBytes() {
    return 50_000;
  }

  /** What a dead process held may be anything by now, and a read can be forbidden at any time. */
  @Override
  public boolean startRead(RemoteKey key, long skip, Memory target, long offset, int length) {
    MemorySegment exported = world.nativeMemory.floorEntry(key.word(0)).getValue();
    Span bytes = new Span();
    target.write(
        offset,
        peer.isAlive()
            ? bytes.point(exported, key.word(0) + skip - exported.address(), length)
            : bytes.point(MemorySegment.ofArray(new byte[length]), 0, length));
    boolean read = !world.oneIn(12);
    world.checker.count(read ? "remote reads" : "remote reads refused");
    return read;
  }

  @Override
  public boolean hasFramesInFlight() {
    return !incoming.isEmpty();
  }

  /** The peer has crashed, and some of what was on its way never left it. */
  void loseSome() {
    while (!incoming.isEmpty() && incoming.getLast().arrivalNs > world.nowNs && world.oneIn(2)) {
      incoming.removeLast();
    }
  }
}
