package io.muster.tests.sim;

import io.muster.collectives.CollectiveFrameType;
import io.muster.core.memory.Span;
import io.muster.transport.Frame;
import io.muster.transport.Link;
import io.muster.transport.SharedBuffer;
import java.lang.foreign.MemorySegment;
import java.util.ArrayDeque;

/** One end of a simulated data link: frames take time, and only a few fit. */
final class SimLink implements Link {
  private record InFlight(long arrivalNs, MemorySegment bytes) {}

  private final World world;
  private final SimProcess owner;
  private final SimProcess peer;
  private final int capacity;
  private final ArrayDeque<InFlight> incoming = new ArrayDeque<>();

  private MemorySegment claimed;
  private long lastArrivalNs;

  SimLink(World world, SimProcess owner, SimProcess peer) {
    this.world = world;
    this.owner = owner;
    this.peer = peer;
    capacity = 1 + world.random.nextInt(6);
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
    if (owner.maySend(false)) {
      Frame frame = new Frame();
      frame.pointAtFrame(claimed, 0);
      world.checker.framesBySequence.merge(frame.sequence(), frame.isPushed() ? 0L : 1L, Long::sum);
      CollectiveFrameType type = frame.isPushed() ? null : CollectiveFrameType.of(frame);
      if (frame.detail() != 0
          && (type == CollectiveFrameType.CONTRIBUTION || type == CollectiveFrameType.RESULT)) {
        world.checker.count(type + "s on shared buffers");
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
  public boolean supportsRemoteRead() {
    return true;
  }

  /** What a dead process held may be anything by now, and a read can be forbidden at any time. */
  @Override
  public boolean readRemote(long address, Span target) {
    MemorySegment exported = world.nativeMemory.floorEntry(address).getValue();
    target.copyFrom(
        peer.isAlive() ? exported : MemorySegment.ofArray(new byte[(int) exported.byteSize()]),
        address - exported.address());
    boolean read = !world.oneIn(6);
    world.checker.count(read ? "remote reads" : "remote reads refused");
    return read;
  }

  @Override
  public SharedBuffer.Factory sharedBufferFactory() {
    return world.usesSharedBuffers ? new SimSharedBuffers(world) : null;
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
