package io.muster;

import static io.muster.Arguments.given;

import io.muster.core.DType;
import io.muster.core.Message;
import io.muster.core.Outcome;
import io.muster.core.Received;
import io.muster.core.ReduceOp;
import io.muster.core.Reduction;
import io.muster.core.RendezvousException;
import io.muster.core.Tensor;
import io.muster.core.View;
import io.muster.core.Work;
import io.muster.core.internal.Nulls;
import io.muster.core.internal.Operation;
import io.muster.core.internal.Ranks;
import io.muster.elastic.Admission;
import io.muster.elastic.LossPolicy;
import io.muster.group.GroupOperations;
import io.muster.group.collective.AdmitOp;
import io.muster.group.collective.CollectiveOp;
import io.muster.group.collective.ResumeOp;
import io.muster.group.runtime.JvmShutdown;
import io.muster.group.runtime.RankSession;
import io.muster.p2p.Transfer;
import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.SortedMap;
import java.util.function.Consumer;
import java.util.function.Supplier;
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
 * for a bad argument still counts in that order: the caller gets {@link IllegalArgumentException},
 * and the other ranks {@link io.muster.core.CollectiveMismatchException}.
 *
 * <p>A tensor that is divided has one <em>block</em> for each slot, in rank order. An empty slot's
 * block is not sent, and is zero-filled in an output. A collective whose root has gone throws
 * {@link io.muster.core.RankFailedException}.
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
  public static final int ANY_SOURCE = Transfer.ANY_SOURCE;

  /**
   * As the peer of a receive: like {@link #ANY_SOURCE}, but throw {@link
   * io.muster.core.RankFailedException}, which names the rank, when a member dies, is evicted or
   * closes the group. All such receives that are waiting then throw. If none is, the next one does,
   * once that member's messages with its tag have been received. So no loss is missed.
   */
  public static final int ANY_SOURCE_OR_LOSS = Transfer.ANY_SOURCE_OR_LOSS;

  /** As the timeout of a receive: wait for as long as it takes, and log no warning meanwhile. */
  public static final Duration NO_TIMEOUT = ChronoUnit.FOREVER.getDuration();

  /** Null in a subgroup, which never outlives the session in which it was made. */
  private final @Nullable CurrentSession session;

  private final Supplier<GroupHandle> handle;
  private final ViewListeners viewListeners;
  private final CallFactory calls;
  private final AsyncCollectives async;
  private final Runnable onClosed;

  private ProcessGroup(
      @Nullable CurrentSession session,
      Supplier<GroupHandle> handle,
      ViewListeners viewListeners,
      Runnable onClosed) {
    this.onClosed = onClosed;
    this.session = session;
    this.viewListeners = viewListeners;
    this.handle = handle;
    calls = new CallFactory(handle);
    async = new AsyncCollectives(handle, calls);
  }

  private GroupOperations group() {
    return handle.get().group();
  }

  private <T> T runOnce(Operation<T> call) {
    GroupHandle own = handle.get();
    return own.engine().run(own.group(), call);
  }

  private Outcome run(CollectiveOp call) {
    Outcome outcome = runOnce(call);
    calls.recycle(call);
    return outcome;
  }

  private Message run(Transfer call) {
    Message message = runOnce(call.blocking());
    calls.recycle(call);
    return message;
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
    try {
      CurrentSession session =
          new CurrentSession(RankSession.open(Nulls.refuse("GroupOptions", options).settings()));
      return new ProcessGroup(session, session, session.viewListeners(), () -> {});
    } catch (RendezvousException e) {
      throw options.launcherConflict().isEmpty()
          ? e
          : new RendezvousException(e.getMessage() + options.launcherConflict(), e);
    }
  }

  /**
   * Returns this rank's number, from 0. A joiner that was given none has -1 until it has joined.
   */
  public int rank() {
    return group().rank();
  }

  /** Returns the number of slots. */
  public int size() {
    return view().size();
  }

  /** Returns which slots are filled. Between the same two collectives, all members see the same. */
  public View view() {
    return group().view();
  }

  /**
   * Adds a listener that is given each new {@link #view}, in order, and the first one after each
   * {@link #join}. It is called on a thread of Muster's, soon after the call that has changed the
   * view, so it must not call a collective. What it throws is logged.
   */
  public void onViewChange(Consumer<View> listener) {
    viewListeners.add(Nulls.refuse("listener", listener));
  }

  /**
   * Returns whether this JVM has been asked to stop, as by SIGTERM. It says nothing of other ranks.
   * With a {@linkplain GroupOptions.Builder#gracePeriod grace period}, the program can then finish
   * its step, save, and close the group.
   */
  public boolean shutdownRequested() {
    return JvmShutdown.hasBegun();
  }

  /**
   * Returns a zeroed tensor that the ranks of this host read where it lies, which spares their
   * collectives and messages a copy. If there is no room in shared memory, it is an ordinary one,
   * as from {@link Tensor#allocate}. The call is local. The tensor serves this group's root group
   * and all its subgroups, and lasts until it is closed.
   *
   * @param shape none means a single element
   */
  public Tensor allocate(DType dtype, long... shape) {
    return handle
        .get()
        .session()
        .heap()
        .allocateTensor(Nulls.refuse("dtype", dtype), Nulls.refuse("shape", shape));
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
    return run(calls.allReduce(in, out, op));
  }

  /** All-reduces in place, with any kind of reduction. */
  public Outcome allReduce(Tensor data, Reduction op) {
    return run(calls.allReduce(data, data, op));
  }

  /** All-reduces to a separate output, with any kind of reduction. */
  public Outcome allReduce(Tensor in, Tensor out, Reduction op) {
    return run(calls.allReduce(in, out, op));
  }

  /** All-reduces many tensors, of any dtypes, in place and as one collective. */
  public Outcome allReduceAll(List<Tensor> data, ReduceOp op) {
    return run(calls.allReduceAll(data, op));
  }

  /**
   * Replaces the root's {@code data} with the reduction of all ranks'. The others' is not changed.
   */
  public Outcome reduce(Tensor data, ReduceOp op, int root) {
    return run(calls.reduce(data, op, root));
  }

  /** Reduces to the root, with any kind of reduction. */
  public Outcome reduce(Tensor data, Reduction op, int root) {
    return run(calls.reduce(data, op, root));
  }

  /**
   * Writes the reduction of the contributors' {@code in}, up to and including this rank's, to
   * {@code out}. That has the same dtype and count, and may be {@code in} itself.
   */
  public Outcome scan(Tensor in, Tensor out, Reduction op) {
    return run(calls.scan(in, out, op));
  }

  /**
   * Does a {@link #scan} without this rank's own {@code in}. The first contributor gets the
   * reduction's identity, such as 0 for {@code SUM}. {@code AVG} has none, and is refused.
   */
  public Outcome exclusiveScan(Tensor in, Tensor out, Reduction op) {
    return run(calls.exclusiveScan(in, out, op));
  }

  /** Replaces {@code data} with the root's. */
  public Outcome broadcast(Tensor data, int root) {
    return run(calls.broadcast(data, root));
  }

  /** Writes each rank's {@code in} to its block of {@code out}. It may be that block itself. */
  public Outcome allGather(Tensor in, Tensor out) {
    return run(calls.allGather(in, out, null));
  }

  /** All-gathers blocks with these counts, which are the same on every rank. */
  public Outcome allGather(Tensor in, Tensor out, long[] counts) {
    return run(calls.allGather(in, out, given(counts)));
  }

  /**
   * Writes the reduction of this rank's block of all ranks' {@code in} to {@code out}. It may be
   * that block itself.
   */
  public Outcome reduceScatter(Tensor in, Tensor out, ReduceOp op) {
    return run(calls.reduceScatter(in, out, op, null));
  }

  /** Reduce-scatters blocks with these counts, which are the same on every rank. */
  public Outcome reduceScatter(Tensor in, Tensor out, ReduceOp op, long[] counts) {
    return run(calls.reduceScatter(in, out, op, given(counts)));
  }

  /** Reduce-scatters equal blocks, with any kind of reduction. */
  public Outcome reduceScatter(Tensor in, Tensor out, Reduction op) {
    return run(calls.reduceScatter(in, out, op, null));
  }

  /** Reduce-scatters blocks with these counts, with any kind of reduction. */
  public Outcome reduceScatter(Tensor in, Tensor out, Reduction op, long[] counts) {
    return run(calls.reduceScatter(in, out, op, given(counts)));
  }

  /**
   * Writes each rank's {@code in} to its block of the root's {@code out}. The others' is ignored.
   */
  public Outcome gather(Tensor in, @Nullable Tensor out, int root) {
    return run(calls.gather(in, out, root, null));
  }

  /** Gathers blocks with these counts, which are the same on every rank. */
  public Outcome gather(Tensor in, @Nullable Tensor out, int root, long[] counts) {
    return run(calls.gather(in, out, root, given(counts)));
  }

  /** Writes this rank's block of the root's {@code in} to {@code out}. The others' is ignored. */
  public Outcome scatter(@Nullable Tensor in, Tensor out, int root) {
    return run(calls.scatter(in, out, root, null));
  }

  /** Scatters blocks with these counts, which are the same on every rank. */
  public Outcome scatter(@Nullable Tensor in, Tensor out, int root, long[] counts) {
    return run(calls.scatter(in, out, root, given(counts)));
  }

  /**
   * Writes block {@code j} of rank {@code i}'s {@code in} to block {@code i} of rank {@code j}'s
   * {@code out}. The two must not overlap.
   */
  public Outcome allToAll(Tensor in, Tensor out) {
    return run(calls.allToAll(in, out, null, null));
  }

  /**
   * Exchanges blocks with this rank's own counts. What it sends to a rank must be what that rank
   * expects from it.
   */
  public Outcome allToAll(Tensor in, long[] sendCounts, Tensor out, long[] recvCounts) {
    return run(calls.allToAll(in, out, given(sendCounts), given(recvCounts)));
  }

  /**
   * Sends each rank its block of {@code in}, and returns what the others have sent, whose counts
   * this rank need not know. A rank that is not a contributor has an empty block. Close the result.
   */
  public Received allToAllDynamic(Tensor in, long[] sendCounts) {
    return runOnce(calls.allToAllDynamic(in, given(sendCounts)));
  }

  /**
   * All-gathers into one tensor for each slot. Their counts may differ, but are the same on every
   * rank. {@code in} may be this rank's tensor of the list.
   */
  public Outcome allGatherList(Tensor in, List<Tensor> out) {
    return run(calls.allGatherList(in, out));
  }

  /**
   * Gathers into one tensor for each slot. All have the same count. Only the root's list is used.
   */
  public Outcome gatherList(Tensor in, @Nullable List<Tensor> out, int root) {
    return run(calls.gatherList(in, out, root));
  }

  /**
   * Reduce-scatters one tensor for each slot. Their counts may differ, but are the same on every
   * rank. {@code out} may be this rank's tensor of the list.
   */
  public Outcome reduceScatterList(List<Tensor> in, Tensor out, Reduction op) {
    return run(calls.reduceScatterList(in, out, op));
  }

  /** Scatters one tensor for each slot. All have the same count. Only the root's list is used. */
  public Outcome scatterList(@Nullable List<Tensor> in, Tensor out, int root) {
    return run(calls.scatterList(in, out, root));
  }

  /**
   * Writes tensor {@code j} of rank {@code i}'s {@code in} to tensor {@code i} of rank {@code j}'s
   * {@code out}, which must have the same count. No input may overlap an output.
   */
  public Outcome allToAllList(List<Tensor> in, List<Tensor> out) {
    return run(calls.allToAllList(in, out));
  }

  /**
   * Returns the root's bytes, whose number the others need not know. Their {@code data} is ignored.
   */
  public byte[] broadcastBytes(byte @Nullable [] data, int root) {
    return runOnce(calls.broadcastBytes(data, root));
  }

  /** Returns the bytes of every rank that took part, by rank. Their lengths may differ. */
  public SortedMap<Integer, byte[]> allGatherBytes(byte[] data) {
    return runOnce(calls.allGatherBytes(data));
  }

  /** Returns when every rank has called it. */
  public Outcome barrier() {
    return run(calls.barrier());
  }

  /** Returns the same collectives, in forms that return at once. */
  public AsyncCollectives async() {
    return async;
  }

  /**
   * Returns a group of the listed ranks, numbered by their places in the list, with this group's
   * failure policy. Only they call it, between the same two collectives of this group. It waits for
   * this rank's earlier collectives, but not for the other ranks to call it. The subgroup shares
   * this group's links, and has a call order of its own.
   *
   * <p>A subgroup loses the ranks that the root group loses, and never readmits one. An {@link
   * #elasticSubgroup(List)} does.
   */
  public ProcessGroup subgroup(List<Integer> ranks) {
    return makeSubgroup(ranks, null);
  }

  /** Returns a {@link #subgroup(List) subgroup} with a failure policy of its own. */
  public ProcessGroup subgroup(List<Integer> ranks, FailurePolicy onFailure) {
    return makeSubgroup(ranks, Nulls.refuse("failure policy", onFailure).toLossPolicy());
  }

  private ProcessGroup makeSubgroup(List<Integer> ranks, @Nullable LossPolicy policy) {
    GroupHandle own = handle.get();
    List<Integer> members = Arguments.members(ranks, rank(), size());
    GroupOperations subgroup = own.engine().call(() -> own.group().subgroup(members, policy));
    GroupHandle child = new GroupHandle(own.session(), subgroup);
    ViewListeners listeners = viewListeners.forSubgroup();
    own.engine().update(_ -> subgroup.onViewChange(listeners));
    return new ProcessGroup(null, () -> child, listeners, () -> {});
  }

  /**
   * Returns a {@link #subgroup(List) subgroup} that takes a listed rank back whenever this group,
   * which must be the root group, admits one to its slot. It also lasts through this rank's own
   * eviction and {@link #join}. A joiner that knows its rank makes it as the founders do, before it
   * joins. Any other makes it before the first collective after that.
   *
   * <p>No operation may be started in it during a call that admits ranks, and no message may be
   * under way in it. If one is, it is revoked.
   */
  public ProcessGroup elasticSubgroup(List<Integer> ranks) {
    return makeElasticSubgroup(ranks, null);
  }

  /**
   * Returns an {@link #elasticSubgroup(List) elastic subgroup} with a failure policy of its own.
   */
  public ProcessGroup elasticSubgroup(List<Integer> ranks, FailurePolicy onFailure) {
    return makeElasticSubgroup(ranks, Nulls.refuse("failure policy", onFailure).toLossPolicy());
  }

  private ProcessGroup makeElasticSubgroup(List<Integer> ranks, @Nullable LossPolicy policy) {
    CurrentSession root = requireRoot("elasticSubgroup");
    if (rank() < 0) {
      throw new IllegalStateException(
          "This joiner has no rank yet. Give it one, or call elasticSubgroup after join().");
    }
    // A joiner may not know yet how large the group is.
    List<Integer> members = Arguments.members(ranks, rank(), isMember() ? size() : Ranks.MAX_SIZE);
    ViewListeners listeners = viewListeners.forSubgroup();
    ElasticHandle child = new ElasticHandle(root.get().session(), members, policy, listeners);
    return new ProcessGroup(null, child, listeners, root.keep(child));
  }

  /**
   * Makes the operations of this group and its subgroups throw {@link
   * io.muster.core.RevokedException} on every rank, those that wait too, until {@link #resume}. Any
   * one member may call it, from any thread. It returns once the revocation is agreed.
   */
  public void revoke(String reason) {
    GroupHandle own = handle.get();
    own.engine().call(() -> own.group().revoke(String.valueOf(reason)));
  }

  /**
   * Drops a rank from the group, though it may be alive. Any one member may call it, from any
   * thread. It returns once that is agreed, or at once if the slot is empty. The others lose the
   * rank as if it had crashed, under their {@link FailurePolicy}. The rank itself gets {@link
   * io.muster.core.EvictedException} with the reason, and may {@link #join} again.
   */
  public void evict(int rank, String reason) {
    RankSession own = requireRoot("evict").get().session();
    Arguments.checkRank("rank to evict", rank, size());
    own.engine().call(() -> own.node().evict(rank, String.valueOf(reason)));
  }

  /**
   * Reopens a revoked group and its subgroups, with no message left undelivered. A collective,
   * whatever calls each member made or missed since the revocation. A group that is not revoked is
   * revoked once all have called, and then reopened.
   */
  public Outcome resume() {
    return runOnce(new ResumeOp());
  }

  /** Returns this rank's counters for this group. */
  public GroupStats stats() {
    GroupHandle own = handle.get();
    return own.engine()
        .readLocked(() -> new GroupStats(own.group().counters(), own.group().view().size()));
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
    run(calls.send(data, peer, tag));
  }

  /** Receives with tag 0. */
  public Message recv(Tensor data, int peer) {
    return recv(data, peer, 0);
  }

  /**
   * Receives the peer's next message with the tag. A shorter message fills the start of {@code
   * data}.
   *
   * @param peer a rank, {@link #ANY_SOURCE} or {@link #ANY_SOURCE_OR_LOSS}
   * @throws io.muster.core.MusterException if the message is longer or has another dtype. It is
   *     dropped, and later messages are not affected.
   */
  public Message recv(Tensor data, int peer, int tag) {
    return run(calls.recv(data, peer, tag));
  }

  /**
   * Receives with a timeout of its own, in place of the group's. It limits only the wait for a
   * message to begin, so a receive that times out has taken none.
   *
   * @param timeout zero or more, or {@link #NO_TIMEOUT}
   * @throws io.muster.core.OperationTimeoutException if that passes
   */
  public Message recv(Tensor data, int peer, int tag, Duration timeout) {
    return run(calls.recv(data, peer, tag).within(Arguments.timeoutNs(timeout)));
  }

  /** Sends bytes with tag 0. */
  public void sendBytes(byte[] data, int peer) {
    sendBytes(data, peer, 0);
  }

  /** Sends bytes whose number the peer need not know. They are a message of {@code INT8}s. */
  public void sendBytes(byte[] data, int peer, int tag) {
    run(calls.sendBytes(data, peer, tag));
  }

  /** Receives bytes with tag 0. */
  public byte[] recvBytes(int peer) {
    return recvBytes(peer, 0);
  }

  /**
   * Receives the peer's next message with the tag, which must be of {@code INT8}s, into a new
   * array. To learn who has sent a message from any source, {@link #probe} first.
   */
  public byte[] recvBytes(int peer, int tag) {
    return bytesOf(calls.recvBytes(peer, tag));
  }

  /** Receives bytes with a {@linkplain #recv(Tensor, int, int, Duration) timeout} of their own. */
  public byte[] recvBytes(int peer, int tag, Duration timeout) {
    return bytesOf(calls.recvBytes(peer, tag).within(Arguments.timeoutNs(timeout)));
  }

  private byte[] bytesOf(Transfer receive) {
    runOnce(receive);
    return receive.array();
  }

  /** Probes with tag 0. */
  public Message probe(int peer) {
    return probe(peer, 0);
  }

  /**
   * Waits for the message that a {@link #recv(Tensor, int, int) receive} would take, and leaves it
   * for the next receive from its source with its tag.
   */
  public Message probe(int peer, int tag) {
    return runOnce(calls.probe(peer, tag));
  }

  /** Probes with a {@linkplain #recv(Tensor, int, int, Duration) timeout} of its own. */
  public Message probe(int peer, int tag, Duration timeout) {
    return runOnce(calls.probe(peer, tag).within(Arguments.timeoutNs(timeout)));
  }

  /**
   * Probes without waiting. It may miss a message that is still on its way, but if it is called
   * again and again, it finds any that has been sent.
   */
  public Optional<Message> tryProbe(int peer, int tag) {
    GroupHandle own = handle.get();
    return own.engine().poll(own.group(), calls.probe(peer, tag));
  }

  /** Starts a send with tag 0. */
  public Work<Message> isend(Tensor data, int peer) {
    return isend(data, peer, 0);
  }

  /** Starts a {@link #send(Tensor, int, int) send}. */
  public Work<Message> isend(Tensor data, int peer, int tag) {
    return handle.get().start(calls.send(data, peer, tag));
  }

  /** Starts a receive with tag 0. */
  public Work<Message> irecv(Tensor data, int peer) {
    return irecv(data, peer, 0);
  }

  /** Starts a {@link #recv(Tensor, int, int) receive}. */
  public Work<Message> irecv(Tensor data, int peer, int tag) {
    return handle.get().start(calls.recv(data, peer, tag));
  }

  /** Starts a {@link #recv(Tensor, int, int, Duration) receive with a timeout} of its own. */
  public Work<Message> irecv(Tensor data, int peer, int tag, Duration timeout) {
    return handle.get().start(calls.recv(data, peer, tag).within(Arguments.timeoutNs(timeout)));
  }

  /**
   * Starts sends and receives in list order, and returns their work in that order. If one has a bad
   * argument, none is started. Only the ranks involved need to take part.
   */
  public List<Work<Message>> batch(List<P2pOp> ops) {
    GroupHandle own = handle.get();
    List<Transfer> transfers = new ArrayList<>(Nulls.refuse("list of operations", ops).size());
    for (P2pOp op : ops) {
      transfers.add(Nulls.refuse("operation in the list", op).toTransfer(calls));
    }
    return own.engine().start(own.group(), transfers);
  }

  /**
   * Adds slots, and returns at once. All members call it at the same point. The newcomers connect
   * like founders, with the new size, and the next collective waits for them. If some are missing
   * at its deadline it throws {@link io.muster.core.OperationTimeoutException}, and their slots
   * stay empty. A revocation cancels an extension that is still waiting.
   */
  public void extendTo(int size) {
    requireRoot("extendTo").get().engine().update(node -> node.extendTo(size));
  }

  /**
   * Returns how many members of the view this rank has exchanged a heartbeat with, itself included.
   */
  public int syncedRanks() {
    return group().syncedRanks();
  }

  /** Returns whether a rank is a live member, or is connected and able to join. Never blocks. */
  public boolean peerState(int rank) {
    return group().isPresent(rank);
  }

  /**
   * Admits the joiners for these slots, waiting for each to call {@link #join}. A collective. A
   * slot beyond {@link #size} makes the group grow.
   */
  public void recoverRanks(int... ranks) {
    requireRoot("recoverRanks");
    runOnce(calls.recoverRanks(ranks));
  }

  /**
   * Admits whoever is inside {@link #join}, and returns their ranks, the same on every member. A
   * collective; with nobody waiting it costs about as much as a barrier.
   */
  public List<Integer> admitWaiting() {
    requireRoot("admitWaiting");
    AdmitOp call = new AdmitOp(Admission.WAITING);
    runOnce(call);
    return call.admitted();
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
    return requireRoot("join").join();
  }

  private CurrentSession requireRoot(String method) {
    if (session == null) {
      throw new IllegalStateException(
          "A subgroup cannot do that. Call "
              + method
              + " on the root group. To have a subgroup take ranks back, make it with elasticSubgroup.");
    }
    return session;
  }

  /**
   * Returns whether this group was made by {@link #subgroup}. A subgroup admits nobody, so {@link
   * #extendTo}, {@link #recoverRanks}, {@link #admitWaiting}, {@link #join} and {@link #evict}
   * throw on it.
   */
  public boolean isSubgroup() {
    return session == null;
  }

  /**
   * Returns whether this rank takes part: false before it has joined, and once evicted or closed.
   */
  public boolean isMember() {
    return group().isMember();
  }

  /**
   * Leaves the group and its subgroups. The other ranks need not call it. Unfinished collectives
   * and receives fail, and sends get up to {@link GroupOptions#failureTimeout} to be received. What
   * this rank has finished still finishes on the others; if some of them are silent, ensuring that
   * can block for up to four failure timeouts in all. Closing twice is harmless, and a JVM that
   * exits closes its groups.
   */
  @Override
  public void close() {
    if (session != null) {
      session.close();
    } else {
      onClosed.run();
      handle.get().engine().call(group()::leave);
    }
  }

  @Override
  public String toString() {
    return "ProcessGroup[rank=" + rank() + ", " + view() + "]";
  }
}
