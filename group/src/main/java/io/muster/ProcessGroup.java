package io.muster;

import io.muster.core.Message;
import io.muster.core.Outcome;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.View;
import io.muster.core.Work;
import io.muster.core.internal.Durations;
import io.muster.elastic.Admission;
import io.muster.group.engine.Engine;
import io.muster.group.engine.Incarnation;
import io.muster.group.node.Collective;
import io.muster.group.node.Node;
import java.util.List;
import java.util.concurrent.locks.ReentrantLock;
import org.jspecify.annotations.Nullable;

/**
 * One rank's end of a group of processes.
 *
 * {@snippet :
 * try (ProcessGroup group = ProcessGroup.connect()) {
 *   float[] gradients = {1, 2, 3};
 *   group.allReduce(Tensor.of(gradients), ReduceOp.AVG);
 * }
 * }
 *
 * <p>Every rank must make the same collective calls in the same order; blocking and {@link #async}
 * calls share that order. A collective that throws leaves its input as it was. One that is refused
 * for a bad argument still takes its turn: the caller gets {@link IllegalArgumentException}, and
 * the other ranks {@link io.muster.core.CollectiveMismatchException}.
 *
 * <p>A collective ends the same way on every rank that stays a member, even if others die in it. By
 * default it is then finished over the survivors; see {@link FailurePolicy}.
 *
 * <p>Point-to-point messages from one peer with one tag arrive in order, and are independent of
 * collectives.
 *
 * <p>A group is thread-safe. An interrupt does not end a call; the thread keeps its flag.
 */
public final class ProcessGroup implements AutoCloseable {
  /** As the peer of a receive: take the first message with the tag from any rank. */
  public static final int ANY_SOURCE = -1;

  private final Calls calls = new Calls(() -> this.incarnation);
  private final Calls.Runner<Outcome> blocking =
      (signature, input, output) -> engine().run(signature, input, output);
  private final AsyncCollectives async = new AsyncCollectives(this::engine, calls);
  private final ReentrantLock rejoining = new ReentrantLock();

  /**
   * A rank that was dropped comes back as a new incarnation, so that nothing of its past can follow
   * it.
   */
  private volatile Incarnation incarnation;

  private volatile @Nullable Incarnation successor;
  private volatile boolean closed;

  private ProcessGroup(Incarnation incarnation) {
    this.incarnation = incarnation;
  }

  private Engine engine() {
    return incarnation.engine();
  }

  /** Connects with {@link GroupOptions#fromEnvironment}, and blocks until all ranks have. */
  public static ProcessGroup connect() {
    return connect(GroupOptions.fromEnvironment());
  }

  /**
   * Connects, and blocks until all founders have. A newcomer blocks until the group has been
   * extended to its size, and a joiner only until it has found the group.
   *
   * @throws io.muster.core.RendezvousException if they do not, or disagree about the group
   */
  public static ProcessGroup connect(GroupOptions options) {
    return new ProcessGroup(Incarnation.open(options.settings()));
  }

  /**
   * Returns this rank's number, from 0. A joiner that was given none has -1 until it has joined.
   */
  public int rank() {
    return incarnation.node().rank();
  }

  /** Returns the number of slots. */
  public int size() {
    return view().size();
  }

  /** Returns which slots are filled. Between the same two collectives, all members see the same. */
  public View view() {
    return incarnation.node().view();
  }

  /** Replaces {@code data} with the reduction of all ranks' data. Every rank gets the same bits. */
  public Outcome allReduce(Tensor data, ReduceOp op) {
    return allReduce(data, data, op);
  }

  /**
   * Writes the reduction of all ranks' {@code in} to {@code out}, which has the same dtype and
   * count.
   */
  public Outcome allReduce(Tensor in, Tensor out, ReduceOp op) {
    return calls.allReduce(in, out, op, blocking);
  }

  /** Replaces {@code data} with the root's. */
  public Outcome broadcast(Tensor data, int root) {
    return calls.broadcast(data, root, blocking);
  }

  /** Returns when every rank has called it. */
  public Outcome barrier() {
    return calls.barrier(blocking);
  }

  /** Returns the same collectives, in forms that return at once. */
  public AsyncCollectives async() {
    return async;
  }

  /** Sends with tag 0. */
  public void send(Tensor data, int peer) {
    send(data, peer, 0);
  }

  /**
   * Sends, and returns when {@code data} may be reused. For a long message, or when the peer is far
   * behind, that is not before the peer receives it.
   */
  public void send(Tensor data, int peer, int tag) {
    engine().run(calls.send(data, peer, tag));
  }

  /** Receives with tag 0. */
  public Message recv(Tensor data, int peer) {
    return recv(data, peer, 0);
  }

  /**
   * Receives the peer's next message with the tag. A shorter message fills the start of {@code
   * data}.
   *
   * @param peer a rank, or {@link #ANY_SOURCE}
   * @throws io.muster.core.MusterException if the message is longer or has another dtype. It is
   *     dropped, and later messages are not affected.
   */
  public Message recv(Tensor data, int peer, int tag) {
    return engine().run(calls.recv(data, peer, tag));
  }

  /** Starts a send with tag 0. */
  public Work<Message> isend(Tensor data, int peer) {
    return isend(data, peer, 0);
  }

  /** Starts a {@link #send(Tensor, int, int) send}. */
  public Work<Message> isend(Tensor data, int peer, int tag) {
    return engine().start(calls.send(data, peer, tag));
  }

  /** Starts a receive with tag 0. */
  public Work<Message> irecv(Tensor data, int peer) {
    return irecv(data, peer, 0);
  }

  /** Starts a {@link #recv(Tensor, int, int) receive}. */
  public Work<Message> irecv(Tensor data, int peer, int tag) {
    return engine().start(calls.recv(data, peer, tag));
  }

  /**
   * Starts sends and receives in list order, and returns their work in that order. If one has a bad
   * argument, none is started. Only the ranks involved need to take part.
   */
  public List<Work<Message>> batch(List<P2pOp> ops) {
    return engine().start(ops.stream().map(op -> op.toTransfer(calls)).toList());
  }

  /**
   * Adds slots, and returns at once. All members call it at the same point. The newcomers connect
   * like founders, with the new size, and the next collective waits for them. If some are missing
   * at its deadline it throws {@link io.muster.core.OperationTimeoutException}, and their slots
   * stay empty.
   */
  public void extendTo(int size) {
    engine().tell(node -> node.extendTo(size));
  }

  /** Returns how many members of the view this rank has shaken hands with, itself included. */
  public int syncedRanks() {
    return incarnation.node().syncedRanks();
  }

  /** Returns whether a rank is a live member, or is connected and able to join. Never blocks. */
  public boolean peerState(int rank) {
    return incarnation.node().isPresent(rank);
  }

  /** Admits the joiners for these slots, waiting for each to call {@link #join}. A collective. */
  public void recoverRanks(int... ranks) {
    engine().run(calls.recoverRanks(ranks));
  }

  /**
   * Admits whoever is inside {@link #join}, and returns their ranks, the same on every member. A
   * collective; with nobody waiting it costs about as much as a barrier.
   */
  public List<Integer> admitWaiting() {
    Collective collective = Collective.admitting(Admission.WAITING);
    engine().run(collective);
    return collective.admitted();
  }

  /**
   * Blocks until the members admit this rank: a joiner, or one that was evicted. Returns all the
   * ranks that were admitted together; the other active ranks hold the job's state. A member
   * returns at once.
   *
   * @throws io.muster.core.RendezvousException if another process has the slot
   * @throws io.muster.core.OperationTimeoutException if nobody admits it in time
   */
  public List<Integer> join() {
    rejoining.lock();
    try {
      if (incarnation.node().isEvicted()) {
        Incarnation next = incarnation.successor();
        successor = next;
        if (closed) {
          next.close();
        }
        next.connectOrClose();
        Incarnation former = incarnation;
        incarnation = next;
        former.close();
      }
    } finally {
      rejoining.unlock();
    }
    return engine().await(Node::join, Durations.FOREVER_NS);
  }

  /**
   * Returns whether this rank takes part: false before it has joined, and once evicted or closed.
   */
  public boolean isMember() {
    return incarnation.node().isMember();
  }

  /**
   * Leaves the group, without waiting for the other ranks to. Unfinished collectives and receives
   * fail; sends get up to {@link GroupOptions#failureTimeout} to be received. What this rank has
   * finished still finishes on the others. Closing twice is harmless, and a JVM that exits closes
   * its groups.
   */
  @Override
  public void close() {
    closed = true;
    Incarnation next = successor;
    incarnation.close();
    if (next != null) {
      next.close();
    }
  }

  @Override
  public String toString() {
    return "ProcessGroup[rank=" + rank() + ", " + view() + "]";
  }
}
