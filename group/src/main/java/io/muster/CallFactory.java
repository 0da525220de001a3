package io.muster;

import static io.muster.collectives.Signature.NO_ROOT;
import static java.util.Objects.requireNonNull;

import io.muster.collectives.Blocks;
import io.muster.collectives.Signature;
import io.muster.collectives.Signature.Kind;
import io.muster.core.Received;
import io.muster.core.ReduceOp;
import io.muster.core.Reduction;
import io.muster.core.Tensor;
import io.muster.core.internal.Nulls;
import io.muster.core.internal.Operation;
import io.muster.core.internal.Ranks;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.core.memory.Tensors;
import io.muster.core.reduce.Identities;
import io.muster.elastic.Admission;
import io.muster.group.collective.AdmitOp;
import io.muster.group.collective.ByteExchange;
import io.muster.group.collective.CollectiveOp;
import io.muster.group.collective.DynamicAllToAll;
import io.muster.p2p.Transfer;
import java.lang.ref.WeakReference;
import java.util.Arrays;
import java.util.List;
import java.util.SortedMap;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Checks a call's arguments, and turns it into an operation. A collective that is refused still
 * takes a sequence number, so that this rank stays in step with the others.
 *
 * <p>A blocking call gives its operation back by {@code recycle}, and the next call takes it. So a
 * loop of blocking calls leaves no garbage.
 *
 * <p>Counts that are null divide a tensor evenly. A program's own counts go through {@link
 * Arguments#given}, so that they are never null here.
 */
final class CallFactory {
  /** Stands for the op in the signature of a collective that reduces nothing. */
  private static final ReduceOp NO_OP = ReduceOp.SUM;

  private final Supplier<GroupHandle> handle;
  private final SignatureCache signatures = new SignatureCache();
  private final AtomicReference<@Nullable CollectiveOp> spareCollective = new AtomicReference<>();
  private final AtomicReference<@Nullable Transfer> spareSend = new AtomicReference<>();
  private final AtomicReference<@Nullable Transfer> spareReceive = new AtomicReference<>();

  /**
   * Training loops repeat their list of tensors. The reference is weak, to keep no tensor alive.
   */
  private volatile WeakReference<@Nullable FusedAllReduce> lastFused = new WeakReference<>(null);

  CallFactory(Supplier<GroupHandle> handle) {
    this.handle = handle;
  }

  /** Takes back a collective that this factory has made, and that has succeeded. */
  void recycle(CollectiveOp call) {
    spareCollective.setRelease(call);
  }

  /** Takes back a send or a receive that has succeeded. */
  void recycle(Transfer call) {
    if (call.isReusable()) {
      (call.isSend() ? spareSend : spareReceive).setRelease(call);
    }
  }

  private CollectiveOp newCollective() {
    CollectiveOp spare = spareCollective.getAndSet(null);
    return spare != null ? spare : new CollectiveOp();
  }

  private Transfer newTransfer(boolean isSend) {
    Transfer spare = (isSend ? spareSend : spareReceive).getAndSet(null);
    return spare != null ? spare : new Transfer();
  }

  private int size() {
    return handle.get().group().view().size();
  }

  /** A joiner that has no rank yet is rank 0 of its local collectives. */
  private int rank() {
    return Math.max(0, handle.get().group().rank());
  }

  private IllegalArgumentException refuse(String method, IllegalArgumentException reason) {
    var _ = handle.get().start(CollectiveOp.refused(method, reason));
    return reason;
  }

  CollectiveOp barrier() {
    return newCollective().set(Signature.BARRIER, HostMemory.EMPTY, HostMemory.EMPTY);
  }

  CollectiveOp allReduce(Tensor in, Tensor out, Reduction op) {
    return reducingWhole(Kind.ALL_REDUCE, in, out, op);
  }

  CollectiveOp scan(Tensor in, Tensor out, Reduction op) {
    return reducingWhole(Kind.SCAN, in, out, op);
  }

  CollectiveOp exclusiveScan(Tensor in, Tensor out, Reduction op) {
    return reducingWhole(Kind.EXCLUSIVE_SCAN, in, out, op);
  }

  private CollectiveOp reducingWhole(Kind kind, Tensor in, Tensor out, Reduction op) {
    try {
      Memory output = Tensors.writable(out);
      Memory input = in == out ? output : Arguments.inputFor(in, out, output);
      Arguments.checkReduction(in, op);
      if (kind == Kind.EXCLUSIVE_SCAN) {
        var _ = Identities.of(in.dtype(), op);
      }
      Signature signature = signatures.of(kind, in.dtype(), in.count(), 0, op, NO_ROOT);
      return newCollective().set(signature, input, output);
    } catch (IllegalArgumentException e) {
      throw refuse(kind.method(), e);
    }
  }

  CollectiveOp reduce(Tensor data, Reduction op, int root) {
    return inPlaceWithRoot(Kind.REDUCE, data, op, root);
  }

  CollectiveOp broadcast(Tensor data, int root) {
    return inPlaceWithRoot(Kind.BROADCAST, data, NO_OP, root);
  }

  private CollectiveOp inPlaceWithRoot(Kind kind, Tensor data, Reduction op, int root) {
    try {
      Arguments.checkRank("root", root, size());
      boolean getsResult = (root == rank()) == kind.isToRoot();
      Memory memory = getsResult ? Tensors.writable(data) : Tensors.readable(data);
      Arguments.checkReduction(data, op);
      Signature signature = signatures.of(kind, data.dtype(), data.count(), 0, op, root);
      return newCollective().set(signature, memory, memory);
    } catch (IllegalArgumentException e) {
      throw refuse(kind.method(), e);
    }
  }

  CollectiveOp allGather(Tensor in, Tensor out, long @Nullable [] counts) {
    return gathering(Kind.ALL_GATHER, in, out, NO_ROOT, counts);
  }

  CollectiveOp gather(Tensor in, @Nullable Tensor out, int root, long @Nullable [] counts) {
    return gathering(Kind.GATHER, in, out, root, counts);
  }

  private CollectiveOp gathering(
      Kind kind, Tensor in, @Nullable Tensor out, int root, long @Nullable [] counts) {
    try {
      Memory input = Tensors.readable(in);
      Memory output = HostMemory.EMPTY;
      Signature signature = divided(kind, in, NO_OP, root, counts);
      if (!kind.isToRoot() || root == rank()) {
        output = Tensors.writable(out);
        Arguments.checkAlike(in, requireNonNull(out));
        checkWhole("output", out, output, input, requireNonNull(signature.output()));
      }
      return newCollective().set(signature, input, output);
    } catch (IllegalArgumentException e) {
      throw refuse(kind.method(), e);
    }
  }

  CollectiveOp reduceScatter(Tensor in, Tensor out, Reduction op, long @Nullable [] counts) {
    return scattering(Kind.REDUCE_SCATTER, in, out, op, NO_ROOT, counts);
  }

  CollectiveOp scatter(@Nullable Tensor in, Tensor out, int root, long @Nullable [] counts) {
    return scattering(Kind.SCATTER, in, out, NO_OP, root, counts);
  }

  private CollectiveOp scattering(
      Kind kind,
      @Nullable Tensor in,
      Tensor out,
      Reduction op,
      int root,
      long @Nullable [] counts) {
    try {
      Memory input = HostMemory.EMPTY;
      Memory output = Tensors.writable(out);
      Arguments.checkReduction(out, op);
      Signature signature = divided(kind, out, op, root, counts);
      if (!kind.isFromRoot() || root == rank()) {
        input = Tensors.readable(in);
        Arguments.checkAlike(requireNonNull(in), out);
        checkWhole("input", in, input, output, requireNonNull(signature.input()));
      }
      return newCollective().set(signature, input, output);
    } catch (IllegalArgumentException e) {
      throw refuse(kind.method(), e);
    }
  }

  /** Returns the signature of a call in which {@code block} is this rank's part of a whole. */
  private Signature divided(
      Kind kind, Tensor block, Reduction op, int root, long @Nullable [] counts) {
    int size = size();
    if (kind.isFromRoot() || kind.isToRoot()) {
      Arguments.checkRank("root", root, size);
    }
    if (counts == null) {
      return signatures.of(kind, block.dtype(), block.count() * size, size, op, root);
    }
    Signature signature = signatures.divided(kind, block.dtype(), counts, size, op, root);
    String role = kind.dividesInput() ? "output" : "input";
    Arguments.checkCount(role, block, counts[rank()], "this rank's count");
    return signature;
  }

  private void checkWhole(String role, Tensor tensor, Memory whole, Memory block, Blocks blocks) {
    Arguments.checkCount(role, tensor, blocks.total(), "a block for each slot, empty ones too");
    Arguments.checkApartOrOwn(block, whole, blocks.start(rank()) * tensor.dtype().byteSize());
  }

  CollectiveOp allToAll(
      Tensor in, Tensor out, long @Nullable [] sendCounts, long @Nullable [] recvCounts) {
    try {
      Memory input = Tensors.readable(in);
      Memory output = Tensors.writable(out);
      Arguments.checkAlike(in, out);
      Arguments.checkApart(input, output);
      Signature signature =
          sendCounts == null || recvCounts == null
              ? evenAllToAll(in, out)
              : unevenAllToAll(in, sendCounts, out, recvCounts);
      return newCollective().set(signature, input, output);
    } catch (IllegalArgumentException e) {
      throw refuse("allToAll", e);
    }
  }

  private Signature evenAllToAll(Tensor in, Tensor out) {
    int size = size();
    if (in.count() % size != 0) {
      throw new IllegalArgumentException(
          "The input is %s, which does not divide among %d slots. Pad it, or give counts."
              .formatted(in, size));
    }
    Arguments.checkCount("output", out, in.count(), "as many as the input");
    return signatures.of(Kind.ALL_TO_ALL, in.dtype(), in.count(), size, NO_OP, NO_ROOT);
  }

  private Signature unevenAllToAll(Tensor in, long[] sendCounts, Tensor out, long[] recvCounts) {
    Signature signature = signatures.unevenAllToAll(in.dtype(), sendCounts, recvCounts, size());
    Blocks sent = requireNonNull(signature.input());
    Blocks received = requireNonNull(signature.output());
    Arguments.checkCount("input", in, sent.total(), "the sum of the send counts");
    Arguments.checkCount("output", out, received.total(), "the sum of the receive counts");
    Arguments.checkOwnCounts(sent, received, rank());
    return signature;
  }

  Operation<Received> allToAllDynamic(Tensor in, long[] sendCounts) {
    return checked(
        "allToAllDynamic",
        () -> {
          Memory input = Tensors.readable(in);
          Blocks sent = Arguments.blocks("send counts", sendCounts, size());
          Arguments.checkCount("input", in, sent.total(), "the sum of the send counts");
          return DynamicAllToAll.of(in.dtype(), input, sent);
        });
  }

  CollectiveOp allGatherList(Tensor in, List<Tensor> out) {
    return checked("allGatherList", () -> lists().gathering(Kind.ALL_GATHER, in, out, NO_ROOT));
  }

  CollectiveOp gatherList(Tensor in, @Nullable List<Tensor> out, int root) {
    return checked("gatherList", () -> lists().gathering(Kind.GATHER, in, out, root));
  }

  CollectiveOp reduceScatterList(List<Tensor> in, Tensor out, Reduction op) {
    return checked(
        "reduceScatterList", () -> lists().scattering(Kind.REDUCE_SCATTER, in, out, op, NO_ROOT));
  }

  CollectiveOp scatterList(@Nullable List<Tensor> in, Tensor out, int root) {
    return checked("scatterList", () -> lists().scattering(Kind.SCATTER, in, out, NO_OP, root));
  }

  CollectiveOp allToAllList(List<Tensor> in, List<Tensor> out) {
    return checked("allToAllList", () -> lists().allToAll(in, out));
  }

  private ListCalls lists() {
    return new ListCalls(rank(), size());
  }

  CollectiveOp allReduceAll(List<Tensor> data, ReduceOp op) {
    try {
      FusedAllReduce fused = lastFused.get();
      if (fused == null || !fused.isOf(data, op)) {
        fused = new FusedAllReduce(data, op);
        lastFused = new WeakReference<>(fused);
      }
      return fused.into(newCollective());
    } catch (IllegalArgumentException e) {
      throw refuse("allReduceAll", e);
    }
  }

  Operation<byte[]> broadcastBytes(byte @Nullable [] data, int root) {
    return checked(
        "broadcastBytes",
        () -> {
          Arguments.checkRank("root", root, size());
          return ByteExchange.broadcast(root == rank() ? present(data) : null, root);
        });
  }

  Operation<SortedMap<Integer, byte[]>> allGatherBytes(byte[] data) {
    return checked("allGatherBytes", () -> ByteExchange.allGather(present(data), size()));
  }

  private static byte[] present(byte @Nullable [] data) {
    if (data == null) {
      throw new IllegalArgumentException("The array is null. Pass an empty one to send nothing.");
    }
    return data;
  }

  CollectiveOp recoverRanks(int[] ranks) {
    return checked(
        "recoverRanks",
        () -> {
          List<Integer> slots =
              Ranks.sorted(Arrays.stream(Nulls.refuse("array of ranks", ranks)).boxed().toList());
          if (!slots.isEmpty() && (slots.getFirst() < 0 || slots.getLast() >= Ranks.MAX_SIZE)) {
            throw new IllegalArgumentException(
                "The ranks to recover are %s. Give ranks from 0 to %d."
                    .formatted(slots, Ranks.MAX_SIZE - 1));
          }
          return new AdmitOp(new Admission(Admission.Kind.LISTED, slots));
        });
  }

  private <T> T checked(String method, Supplier<T> call) {
    try {
      return call.get();
    } catch (IllegalArgumentException e) {
      throw refuse(method, e);
    }
  }

  Transfer send(Tensor data, int peer, int tag) {
    Arguments.checkRank("peer", peer, size());
    Memory memory = Tensors.readable(data);
    return newTransfer(true).set(true, memory, data.dtype(), peer, tag);
  }

  Transfer recv(Tensor data, int peer, int tag) {
    Memory memory = Tensors.writable(data);
    return newTransfer(false).set(false, memory, data.dtype(), source(peer), tag);
  }

  Transfer sendBytes(byte[] data, int peer, int tag) {
    return send(Tensor.of(present(data)), peer, tag);
  }

  Transfer recvBytes(int peer, int tag) {
    return Transfer.receivingBytes(source(peer), tag);
  }

  Transfer probe(int peer, int tag) {
    return Transfer.probe(source(peer), tag);
  }

  private int source(int peer) {
    if (peer != Transfer.ANY_SOURCE && peer != Transfer.ANY_SOURCE_OR_LOSS) {
      Arguments.checkRank("peer", peer, size());
    }
    return peer;
  }
}
