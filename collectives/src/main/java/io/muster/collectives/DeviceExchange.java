package io.muster.collectives;

import static java.util.Objects.requireNonNull;

import io.muster.core.memory.DeviceWorkspace;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.core.memory.StagingRing;
import io.muster.core.workspace.Workspace;
import io.muster.transport.device.DeviceChunks;
import io.muster.transport.device.Extent;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Any collective on a device. Each pair of ranks has one transfer in each direction, which carries
 * the bytes of the first step of the {@link DeviceSchedule} and then those of the second.
 *
 * <p>Bytes that are only copied land in the output. Operands land in a <em>row</em>, a ring buffer
 * for each peer, and are reduced as far as all rows are filled. The device never waits for anything
 * by itself: the host starts a copy or a kernel only when it has seen those before it end.
 *
 * <p>In place, the tensor is saved whole before anything moves, which costs a device little. The
 * undo copy then serves as the input.
 */
final class DeviceExchange extends Algorithm implements AutoCloseable {
  private enum State {
    /** The work that the program queued before the call has yet to end. */
    AWAITING_STREAM,
    /** The device makes the undo copy, and copies this rank's own block. */
    PREPARING,
    MOVING,
    DONE
  }

  /** Keeps rows aligned for the widest loads. */
  private static final int ROW_GRANULE_BYTES = 256;

  private final DeviceWorkspace workspace;

  /** The longest row: as much as a peer can have on its way. */
  private final long ringBytes;

  private final List<DevicePeer> others = new ArrayList<>();
  private State state = State.DONE;
  private @Nullable DeviceCall call;
  private DeviceSchedule schedule;
  private Memory input = HostMemory.EMPTY;
  private Memory rows = HostMemory.EMPTY;
  private long rowBytes;

  /** Where this rank keeps the result of the first step. */
  private Extent result = Extent.of(HostMemory.EMPTY, 0, 0);

  /** How much of that result the device has been told to reduce. */
  private long reducing;

  /** How much of that result the device is known to have reduced. */
  private long reduced;

  DeviceExchange(ChunkChannel channel, Plan plan, DeviceWorkspace workspace, int slots) {
    super(channel, plan);
    this.workspace = workspace;
    ringBytes = (long) StagingRing.BUFFERS * DeviceChunks.maxChunkBytes(slots);
    schedule = new DeviceSchedule(plan, channel.size(), false);
    for (int distance = 1; distance < channel.size(); distance++) {
      others.add(new DevicePeer(channel, channel.around(distance), workspace.device(), slots));
    }
  }

  boolean worksIn(DeviceWorkspace other) {
    return workspace == other;
  }

  Algorithm begin(DeviceCall call, boolean twoSteps) {
    this.call = call;
    schedule = new DeviceSchedule(plan, channel.size(), twoSteps);
    reducing = 0;
    reduced = 0;
    state = State.AWAITING_STREAM;
    others.forEach(peer -> channel.salt(peer.index, plan.salt(peer.index)));
    return this;
  }

  @Override
  int doWork(Workspace unused) {
    return switch (state) {
      case AWAITING_STREAM -> requireNonNull(call).readyEvent().isPassed() ? prepare(call) : 0;
      case PREPARING -> workspace.isIdle() ? enter(State.MOVING) : 0;
      case MOVING -> move();
      case DONE -> 0;
    };
  }

  private int enter(State next) {
    state = next;
    return 1;
  }

  private int prepare(DeviceCall call) {
    int self = channel.self();
    Memory output = call.output();
    Memory saved = call.inPlace() && schedule.getsResult(self) ? workspace.save(output) : output;
    input = call.input() == output ? saved : call.input();
    long ownBytes = schedule.first(self, self);
    if (plan.kind().reduces()) {
      result =
          schedule.getsResult(self)
              ? Extent.of(output, schedule.target(self, self), ownBytes)
              : Extent.of(workspace.spare(ownBytes), 0, ownBytes);
      rowBytes = Math.min(ringBytes, Math.ceilDiv(ownBytes, ROW_GRANULE_BYTES) * ROW_GRANULE_BYTES);
      rows = workspace.rows(rowBytes * others.size());
    } else {
      result = Extent.of(output, schedule.target(self, self), 0);
      plan.forEachEmptyBlock((offset, length) -> workspace.clear(output, offset, length));
      if (call.input() != output && !input.overlaps(output)) {
        workspace.copy(input, schedule.source(self), output, result.offset(), ownBytes);
      }
    }
    others.forEach(peer -> beginTransfers(peer, output));
    return enter(State.PREPARING);
  }

  private void beginTransfers(DevicePeer peer, Memory output) {
    int self = channel.self();
    int other = peer.index;
    List<Extent> out =
        List.of(
            Extent.of(input, schedule.source(other), schedule.first(self, other)),
            Extent.of(result.memory(), result.offset(), schedule.second(self, other)));
    long firstBytes = schedule.first(other, self);
    Extent first =
        plan.kind().reduces()
            ? new Extent(rows, (other > self ? other - 1 : other) * rowBytes, firstBytes, rowBytes)
            : Extent.of(output, schedule.target(other, self), firstBytes);
    List<Extent> in =
        List.of(first, Extent.of(output, schedule.blockStart(other), schedule.second(other, self)));
    if (needsTransfer(out)) {
      peer.sender.begin(out);
    }
    if (needsTransfer(in)) {
      peer.receiver.begin(in);
    }
  }

  /** In an uneven all-to-all even an empty transfer is made, so that its counts are compared. */
  private boolean needsTransfer(List<Extent> extents) {
    return plan.kind() == Signature.Kind.UNEVEN_ALL_TO_ALL
        || extents.stream().anyMatch(extent -> extent.length() > 0);
  }

  private int move() {
    int self = channel.self();
    int work = plan.kind().reduces() ? reduce() : 0;
    long sharedBytes = plan.kind().reduces() ? reduced : receivedFromRoot();
    // A row has room for one lap beyond what is reduced, and the second step does not use it.
    long room =
        plan.kind().reduces() && reduced + rowBytes < result.length()
            ? reduced + rowBytes
            : Long.MAX_VALUE;
    boolean done = reduced == result.length();
    for (DevicePeer peer : others) {
      work += peer.dispatchFrames();
      work += peer.receiver.doWork(room);
      work += peer.sender.doWork(schedule.first(self, peer.index) + sharedBytes);
      done &= peer.isDone();
    }
    if (done) {
      halt();
    }
    return done ? work + 1 : work;
  }

  private long receivedFromRoot() {
    int distance = Math.floorMod(plan.root() - channel.self(), channel.size());
    return plan.root() < 0 || distance == 0 ? 0 : others.get(distance - 1).receiver.placedBytes();
  }

  private int reduce() {
    if (reduced == result.length() || (reducing > reduced && !workspace.isIdle())) {
      return 0;
    }
    int work = reducing > reduced ? 1 : 0;
    reduced = reducing;
    long column = reduced % rowBytes;
    long end = Math.min(result.length(), reduced - column + rowBytes);
    for (DevicePeer peer : others) {
      end = Math.min(end, peer.receiver.placedBytes());
    }
    if (end == reduced) {
      return work;
    }
    int self = channel.self();
    Signature signature = requireNonNull(call).signature();
    DeviceWorkspace.Operands operands =
        new DeviceWorkspace.Operands(
            rows, column, input, schedule.source(self) + reduced, self, channel.size());
    long offset = result.offset() + reduced;
    workspace.reduce(
        signature.dtype(), signature.op(), operands, result.memory(), offset, end - reduced);
    reducing = end;
    return 1;
  }

  @Override
  boolean isDone() {
    return state == State.DONE;
  }

  /** Stops the collective, done or not, and lets go of its tensors. */
  void halt() {
    state = State.DONE;
    call = null;
    input = HostMemory.EMPTY;
    result = Extent.of(HostMemory.EMPTY, 0, 0);
    for (DevicePeer peer : others) {
      peer.sender.end();
      peer.receiver.end();
    }
  }

  @Override
  public void close() {
    others.forEach(DevicePeer::close);
  }
}
