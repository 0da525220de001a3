package io.muster.collectives;

import static java.util.Objects.requireNonNull;

import io.muster.core.ReduceOp;
import io.muster.core.memory.DeviceWorkspace;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.core.memory.SharedHeap;
import io.muster.core.memory.StagingRing;
import io.muster.core.reduce.Identities;
import io.muster.core.workspace.Workspace;
import io.muster.transport.chunk.Extents;
import io.muster.transport.chunk.TransferOptions;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Any collective on a device. Each pair of ranks has one transfer in each direction, which carries
 * the bytes of the first step of the {@link DeviceSchedule} and then those of the second.
 *
 * <p>Bytes that are only copied land in the output. Operands land in a <em>row</em>, a ring buffer
 * for each peer, and are reduced as far as all rows are filled. The device waits only for Muster's
 * own finite work, never for the program or a peer. In a small all-reduce the host waits for it
 * three times: for the program's stream, for the copy into the staging ring, and for the reduction.
 *
 * <p>In place, the tensor is saved whole before anything moves, which costs a device little. The
 * undo copy then serves as the input.
 */
final class DeviceExchange extends Algorithm implements AutoCloseable {
  private enum State {
    /** The work that the program queued before the call has yet to end. */
    AWAITING_STREAM,
    MOVING,
    DONE
  }

  /** Keeps rows aligned for the widest loads. */
  private static final int ROW_GRANULE_BYTES = 256;

  private final DeviceWorkspace workspace;

  /** The longest row: as much as a peer can have on its way. */
  private final long ringBytes;

  private final List<PeerTransfers> others = new ArrayList<>();
  private State state = State.DONE;
  private @Nullable DeviceCall call;
  private DeviceSchedule schedule;
  private Memory input = HostMemory.EMPTY;
  private Memory rows = HostMemory.EMPTY;
  private long rowBytes;

  /** The memory in which this rank keeps the result of the first step. */
  private Memory result = HostMemory.EMPTY;

  private long resultOffset;

  /** How many bytes this rank reduces. */
  private long resultBytes;

  /** How much of that result the device has been told to reduce. */
  private long reducing;

  /** How much of that result the device is known to have reduced. */
  private long reduced;

  DeviceExchange(ChunkChannel channel, Plan plan, DeviceWorkspace workspace, int slots) {
    super(channel, plan);
    this.workspace = workspace;
    TransferOptions options = TransferOptions.ofCollectives(slots);
    ringBytes = (long) StagingRing.BUFFERS * options.deviceChunkBytes();
    schedule = new DeviceSchedule(plan, channel.size(), false);
    for (int distance = 1; distance < channel.size(); distance++) {
      others.add(
          new PeerTransfers(channel, channel.around(distance), options, SharedHeap.NONE, _ -> {}));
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
      case MOVING -> move();
      case DONE -> 0;
    };
  }

  private int prepare(DeviceCall call) {
    int self = channel.self();
    Memory output = call.output();
    Memory saved = call.inPlace() && schedule.getsResult(self) ? workspace.save(output) : output;
    input = call.input() == output ? saved : call.input();
    long ownBytes = schedule.first(self, self);
    boolean isSpare = plan.kind().reduces() && !schedule.getsResult(self);
    result = isSpare ? workspace.spare(ownBytes) : output;
    resultOffset = isSpare ? 0 : schedule.target(self, self);
    resultBytes = plan.kind().reduces() ? ownBytes : 0;
    if (plan.operands() == 0) {
      resultBytes = 0;
      workspace.fill(output, Identities.of(call.signature().dtype(), call.signature().op()));
    } else if (plan.kind().reduces()) {
      rowBytes = Math.min(ringBytes, Math.ceilDiv(ownBytes, ROW_GRANULE_BYTES) * ROW_GRANULE_BYTES);
      rows = workspace.rows(rowBytes * others.size());
    } else {

      plan.forEachEmptyBlock((offset, length) -> workspace.clear(output, offset, length));
      if (call.input() != output && !input.overlaps(output)) {
        workspace.copy(input, schedule.source(self), output, resultOffset, ownBytes);
      }
    }
    others.forEach(peer -> beginTransfers(peer, output));
    workspace.precedeStagingRings();
    state = State.MOVING;
    return 1;
  }

  private void beginTransfers(PeerTransfers peer, Memory output) {
    int self = channel.self();
    int other = peer.index;
    peer.sender
        .extents
        .set(input, schedule.source(other), schedule.first(self, other))
        .then(result, resultOffset, schedule.second(self, other));
    long firstBytes = schedule.first(other, self);
    Extents in =
        plan.kind().reduces()
            ? peer.receiver
                .extents
                .set(rows, (other > self ? other - 1 : other) * rowBytes, firstBytes)
                .wrappingAfter(rowBytes)
            : peer.receiver.extents.set(output, schedule.target(other, self), firstBytes);
    in.then(output, schedule.blockStart(other), schedule.second(other, self));
    if (needsTransfer(peer.sender.extents)) {
      peer.sender.begin(true, true);
    }
    if (needsTransfer(in)) {
      peer.receiver.begin();
    }
  }

  /** In an uneven all-to-all even an empty transfer is made, so that its counts are compared. */
  private boolean needsTransfer(Extents extents) {
    return plan.kind() == Signature.Kind.UNEVEN_ALL_TO_ALL || extents.length() > 0;
  }

  private int move() {
    int self = channel.self();
    int work = 0;
    long sharedBytes = plan.kind().reduces() ? reduced : receivedFromRoot();
    // A row has room for one lap beyond what is reduced, and the second step does not use it.
    long room =
        plan.kind().reduces() && reduced + rowBytes < resultBytes
            ? reduced + rowBytes
            : Long.MAX_VALUE;
    boolean done = reduced == resultBytes;
    for (PeerTransfers peer : others) {
      work += peer.doWork(schedule.first(self, peer.index) + sharedBytes, room);
      done &= peer.isDone();
    }
    work += plan.kind().reduces() ? reduce() : 0;
    done = done && workspace.isIdle();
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
    if (reduced == resultBytes || (reducing > reduced && !workspace.isIdle())) {
      return 0;
    }
    int work = reducing > reduced ? 1 : 0;
    reduced = reducing;
    long column = reduced % rowBytes;
    long end = Math.min(resultBytes, reduced - column + rowBytes);
    for (PeerTransfers peer : others) {
      end = peer.index < plan.operands() ? Math.min(end, peer.receiver.startedBytes()) : end;
    }
    if (end <= reduced) {
      return work;
    }
    Signature signature = requireNonNull(call).signature();
    workspace.reduce(
        signature.dtype(),
        (ReduceOp) signature.op(),
        operandsAt(column),
        result,
        resultOffset + reduced,
        end - reduced);
    reducing = end;
    return 1;
  }

  private DeviceWorkspace.Operands operandsAt(long column) {
    int self = channel.self();
    int count = plan.operands();
    Memory otherRows = rows.slice(0, (count - 1) * rowBytes);
    // An exclusive scan leaves this rank's operand out, so the last row takes its place.
    return self < count
        ? new DeviceWorkspace.Operands(
            otherRows, column, input, schedule.source(self) + reduced, self, count)
        : new DeviceWorkspace.Operands(
            otherRows, column, rows, otherRows.byteSize() + column, count - 1, count);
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
    result = HostMemory.EMPTY;
    others.forEach(PeerTransfers::end);
  }

  @Override
  public void close() {
    others.forEach(PeerTransfers::close);
  }
}
