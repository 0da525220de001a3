package io.muster.store.cluster;

import io.muster.core.MusterException;
import io.muster.store.index.IndexCommand;
import io.muster.store.index.IndexReply;
import io.muster.store.index.IndexRequest;
import io.muster.store.index.IndexState;
import io.muster.store.index.Topic;
import io.muster.store.net.ConnectionPools;
import io.muster.store.net.DataConnection;
import io.muster.store.net.Timeouts;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Consumer;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * One member's copy of the index, and its replication. Thread-safe.
 *
 * <p>The leader applies the commands that are waiting, sends them to the other members as one
 * batch, and answers when all have applied it. It applies nothing further until then, so no answer
 * depends on a change that a member lacks. There is no log: a member whose copy is not at the start
 * of the batch gets a snapshot.
 *
 * <p>The thread that brings a command does this work itself, along with that of the threads that
 * wait behind it. That spares a lone client two wake-ups.
 */
final class IndexReplica {
  /** A batch is cut once it has this many bytes, and a snapshot is sent in pages of this size. */
  private static final int PAGE_BYTES = 1 << 20;

  /** Identifies a state of the index. A leader has a view to itself, so it names no two alike. */
  private record Position(long view, long batch) {
    static final Comparator<Position> ORDER =
        Comparator.comparingLong(Position::view).thenComparingLong(Position::batch);

    Encoder encode() {
      return new Encoder().putLong(view).putLong(batch);
    }

    static Position decode(Decoder in) {
      return new Position(in.getLong(), in.getLong());
    }
  }

  /** A follower's answer to a batch or a snapshot. The ordinal is the code on the wire. */
  private enum Ack {
    APPLIED,
    NEEDS_SNAPSHOT,
    REFUSED
  }

  /** A command on its way through the leader. Its result is set under the lock. */
  static final class Submission {
    final byte[] bytes;
    final IndexCommand command;
    IndexReply.@Nullable Status status;
    byte[] answer = new byte[0];

    Submission(byte[] bytes) {
      this.bytes = bytes;
      command = IndexCommand.decode(bytes);
    }
  }

  private final IndexMembership membership;
  private final ConnectionPools pools;
  private final Consumer<Topic> listener;
  private final Queue<Submission> waiting = new ConcurrentLinkedQueue<>();

  /** Guards all the fields below. */
  private final ReentrantLock lock = new ReentrantLock();

  private IndexState state;
  private Position position = new Position(0, 0);

  /**
   * The index's clock, less this JVM's. It follows the leader's, so hosts' clocks need not agree.
   */
  private long clockOffsetUs = -System.nanoTime() / 1000;

  /** The commands that have been applied here but are in no batch yet, each after its time. */
  private Encoder unsent = new Encoder();

  private int unsentCount;
  private long unsentBytes;

  /** The last batch, until every member has confirmed it. */
  private @Nullable Encoder unconfirmed;

  /** The number of the last view whose members have all confirmed a batch of this leader. */
  private long confirmedView;

  /** Changes with the list of nodes. Polls read it without the lock. */
  private volatile long nodesHash;

  /** Whether the store has ever had a value. Announcements read it without the lock. */
  private volatile boolean written;

  IndexReplica(IndexMembership membership, ConnectionPools pools, Consumer<Topic> listener) {
    this.membership = membership;
    this.pools = pools;
    this.listener = listener;
    state = new IndexState(0, 0, listener);
  }

  private long nowUs() {
    return System.nanoTime() / 1000 + clockOffsetUs;
  }

  long nodesHash() {
    return nodesHash;
  }

  /** Runs an action while the state stands still, and no command is answered. */
  <T> T locked(Function<IndexState, T> action) {
    lock.lock();
    try {
      return action.apply(state);
    } finally {
      lock.unlock();
    }
  }

  boolean isWritten() {
    return written;
  }

  /** Ends this incarnation, unless that would lose a value. */
  void endIfUnwritten() {
    if (lock.tryLock()) {
      try {
        if (!written) {
          membership.end();
        }
      } finally {
        lock.unlock();
      }
    }
  }

  /** Starts a new store, which succeeds one that has lost this many values. */
  void found(long store, long lost) {
    var _ =
        locked(
            _ -> {
              state = new IndexState(store, lost, listener);
              membership.found(store);
              return true;
            });
  }

  // The leader

  /** Applies a command if this member leads, and returns once its status is set. */
  IndexReply.Status submit(Submission submission) {
    waiting.add(submission);
    lock.lock();
    try {
      while (submission.status == null) {
        runWaiting();
      }
      return submission.status;
    } finally {
      lock.unlock();
    }
  }

  private void runWaiting() {
    List<Submission> group = new ArrayList<>();
    long bytes = 0;
    for (Submission next;
        bytes < PAGE_BYTES && (next = waiting.poll()) != null;
        bytes += next.bytes.length) {
      next.status = IndexReply.Status.REFUSED;
      group.add(next);
    }
    // The lease is checked after the commands have arrived, so their answers cannot be stale.
    IndexView view = membership.viewIfLeading();
    if (view == null || !catchUp(view)) {
      return;
    }
    boolean durable = false;
    for (Submission each : group) {
      each.status = IndexReply.Status.UNCONFIRMED;
      durable |= apply(each) == IndexState.Change.DURABLE;
    }
    if ((!durable && unsentBytes < PAGE_BYTES) || replicate(view)) {
      group.forEach(each -> each.status = IndexReply.Status.ANSWERED);
    }
  }

  private IndexState.Change apply(Submission submission) {
    long timeUs = nowUs();
    IndexState.Applied applied = applyOrEnd(submission.command, timeUs);
    submission.answer = applied.answer();
    if (applied.change() != IndexState.Change.NONE) {
      unsent.putLong(timeUs).putBytes(submission.bytes);
      unsentCount++;
      unsentBytes += submission.bytes.length;
    }
    return applied.change();
  }

  /**
   * A command that fails halfway, as for lack of heap, leaves this copy unlike any other member's.
   */
  private IndexState.Applied applyOrEnd(IndexCommand command, long timeUs) {
    try {
      IndexState.Applied applied = state.apply(command, timeUs);
      if (command.type().changesNodes()) {
        nodesHash = state.nodes().hashCode();
      }
      written = state.isWritten();
      return applied;
    } catch (RuntimeException | Error e) {
      if (membership.view().members().size() > 1) {
        membership.end();
      }
      throw e;
    }
  }

  /** Returns whether all members of the view have confirmed every batch, after trying for that. */
  private boolean catchUp(IndexView view) {
    return (unconfirmed == null || confirm(view, unconfirmed))
        && (confirmedView == view.number() || replicate(view));
  }

  private boolean replicate(IndexView view) {
    return confirm(view, cutBatch(view));
  }

  private Encoder cutBatch(IndexView view) {
    Encoder batch = position.encode();
    position = new Position(view.number(), position.batch + 1);
    unconfirmed =
        batch.append(position.encode()).putLong(nowUs()).putInt(unsentCount).append(unsent);
    unsent = new Encoder();
    unsentCount = 0;
    unsentBytes = 0;
    return batch;
  }

  /**
   * Sends the last batch to all followers before it waits for any, so that they work in parallel.
   */
  private boolean confirm(IndexView view, Encoder batch) {
    List<IndexMember> followers = view.members().subList(1, view.members().size());
    List<DataConnection> connections = new ArrayList<>();
    int answered = 0;
    try {
      for (IndexMember follower : followers) {
        connections.add(pools.to(follower.address()).acquire(Timeouts.REQUEST));
        connections.getLast().send(header(IndexRequest.APPEND, follower, view).append(batch));
      }
      for (; answered < followers.size(); answered++) {
        DataConnection connection = connections.get(answered);
        Ack ack = connection.receive().getEnum(Ack.class);
        if (ack == Ack.NEEDS_SNAPSHOT) {
          ack = sendSnapshot(connection, followers.get(answered), view);
        }
        if (ack != Ack.APPLIED) {
          return false;
        }
      }
      unconfirmed = null;
      confirmedView = position.view;
      return true;
    } catch (IOException | MusterException e) {
      return false;
    } finally {
      for (int i = 0; i < connections.size(); i++) {
        pools.to(followers.get(i).address()).release(connections.get(i), i < answered);
      }
    }
  }

  private static Encoder header(IndexRequest kind, IndexMember follower, IndexView view) {
    return Encoder.of(kind).putLong(follower.id()).putLong(view.number());
  }

  /**
   * Gives a node that wants to join a copy of the index, and returns whether it has it. The caller
   * must keep this {@link #locked} until it has accepted a view with that node.
   */
  boolean copyTo(IndexMember joiner) {
    assert lock.isHeldByCurrentThread() : "the copy would miss later commands";
    IndexView view = membership.viewIfLeading();
    try {
      return view != null
          && catchUp(view)
          && replicate(view)
          && pools
                  .to(joiner.address())
                  .call(
                      Timeouts.REQUEST,
                      connection -> sendSnapshot(connection, joiner, IndexView.NONE))
              == Ack.APPLIED;
    } catch (IOException e) {
      return false;
    }
  }

  private Ack sendSnapshot(DataConnection connection, IndexMember follower, IndexView view)
      throws IOException {
    assert unsentCount == 0 : "the state is that of the last batch";
    connection.send(
        header(IndexRequest.SNAPSHOT, follower, view).append(position.encode()).putLong(nowUs()));
    PagedRecords.write(connection, PAGE_BYTES, state::snapshot);
    return connection.receive().getEnum(Ack.class);
  }

  // Followers

  Encoder onAppend(Decoder in) {
    boolean isForThis = in.getLong() == membership.self().id();
    long view = in.getLong();
    return Encoder.of(locked(_ -> isForThis && membership.isOpen(view) ? append(in) : Ack.REFUSED));
  }

  private Ack append(Decoder in) {
    Position start = Position.decode(in);
    Position end = Position.decode(in);
    if (!position.equals(start)) {
      return position.equals(end) ? Ack.APPLIED : Ack.NEEDS_SNAPSHOT;
    }
    followClock(in.getLong());
    List<Map.Entry<Long, IndexCommand>> commands =
        in.getList(
            Integer.MAX_VALUE,
            _ -> Map.entry(in.getLong(), IndexCommand.decode(in.getBytes(Integer.MAX_VALUE))));
    commands.forEach(each -> applyOrEnd(each.getValue(), each.getKey()));
    position = end;
    return Ack.APPLIED;
  }

  private void followClock(long leaderUs) {
    clockOffsetUs = leaderUs - System.nanoTime() / 1000;
  }

  /** Takes a snapshot from the leader of this member's view or, if it has none, of one to join. */
  Encoder onSnapshot(Decoder in, DataConnection connection) throws IOException {
    boolean isForThis = in.getLong() == membership.self().id();
    long view = in.getLong();
    Position at = Position.decode(in);
    long leaderUs = in.getLong();
    IndexState received = new IndexState(0, 0, listener);
    PagedRecords.read(connection, received::restore);
    return Encoder.of(
        locked(
            _ -> {
              boolean isExpected = view == 0 ? membership.view().isNone() : membership.isOpen(view);
              if (!isForThis || !isExpected || Position.ORDER.compare(at, position) < 0) {
                return Ack.REFUSED;
              }
              state = received;
              position = at;
              written = state.isWritten();
              nodesHash = state.nodes().hashCode();
              followClock(leaderUs);
              return Ack.APPLIED;
            }));
  }
}
