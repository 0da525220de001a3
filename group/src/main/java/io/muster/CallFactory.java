package io.muster;

import static java.util.Objects.requireNonNull;

import io.muster.collectives.Blocks;
import io.muster.collectives.Signature;
import io.muster.collectives.Signature.Kind;
import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.internal.Operation;
import io.muster.core.internal.Ranks;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.core.memory.Tensors;
import io.muster.core.reduce.Reducer;
import io.muster.elastic.Admission;
import io.muster.group.node.ByteExchange;
import io.muster.group.node.CollectiveOp;
import io.muster.p2p.Transfer;
import java.lang.ref.WeakReference;
import java.util.Arrays;
import java.util.List;
import java.util.SortedMap;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Checks a call's arguments, and turns it into an operation. A collective that is refused still
 * takes its turn, so that this rank stays in step with the others.
 */
final class CallFactory {
  /** As the counts: all blocks are alike. */
  static final long[] EVEN = new long[0];

  private final Supplier<GroupHandle> handle;
  private final SignatureCache signatures = new SignatureCache();

  /** Training loops repeat their list. It is weak so that it keeps no tensor alive. */
  private volatile WeakReference<@Nullable FusedAllReduce> lastFusion = new WeakReference<>(null);

  CallFactory(Supplier<GroupHandle> handle) {
    this.handle = handle;
  }

  /** Takes a checked collective: runs it, or starts it. */
  interface Runner<R> {
    R run(Signature signature, Memory input, Memory output);
  }

  /** Takes a checked send or receive. */
  interface Poster<R> {
    Poster<Transfer> NEW =
        (isSend, memory, dtype, peer, tag) -> new Transfer().set(isSend, memory, dtype, peer, tag);

    R post(boolean isSend, Memory memory, DType dtype, int peer, int tag);
  }

  private int size() {
    return handle.get().group().view().size();
  }

  /** A joiner that has no rank yet is rank 0 of its local-only collectives. */
  private int rank() {
    return Math.max(0, handle.get().group().rank());
  }

  private IllegalArgumentException refuse(String method, IllegalArgumentException reason) {
    var _ = handle.get().start(CollectiveOp.refused(method, reason));
    return reason;
  }

  <R> R barrier(Runner<R> runner) {
    return runner.run(Signature.BARRIER, HostMemory.EMPTY, HostMemory.EMPTY);
  }

  <R> R allReduce(Tensor in, Tensor out, ReduceOp op, Runner<R> runner) {
    Memory input;
    Memory output;
    try {
      output = Tensors.writable(out);
      input = in == out ? output : Arguments.inputFor(in, out, output);
      Reducer.check(in.dtype(), op);
    } catch (IllegalArgumentException e) {
      throw refuse("allReduce", e);
    }
    return runner.run(
        signatures.of(Kind.ALL_REDUCE, in.dtype(), in.count(), 0, op, Signature.NO_ROOT),
        input,
        output);
  }

  /** A broadcast or a reduce, which work in place on the ranks that get a result. */
  <R> R rooted(Kind kind, Tensor data, ReduceOp op, int root, Runner<R> runner) {
    Memory memory;
    try {
      Arguments.checkRank("root", root, size());
      memory =
          (root == rank()) == kind.isToRoot() ? Tensors.writable(data) : Tensors.readable(data);
      Reducer.check(data.dtype(), op);
    } catch (IllegalArgumentException e) {
      throw refuse(kind.method(), e);
    }
    return runner.run(signatures.of(kind, data.dtype(), data.count(), 0, op, root), memory, memory);
  }

  /** An all-gather or a gather. */
  <R> R gather(
      Kind kind, Tensor in, @Nullable Tensor out, int root, long[] counts, Runner<R> runner) {
    Memory input;
    Memory output = HostMemory.EMPTY;
    Signature signature;
    try {
      input = Tensors.readable(in);
      signature = divided(kind, "input", in, ReduceOp.SUM, root, counts);
      if (!kind.isToRoot() || root == rank()) {
        output = Tensors.writable(out);
        Arguments.checkAlike(in, requireNonNull(out));
        checkWhole("output", out, output, input, requireNonNull(signature.output()));
      }
    } catch (IllegalArgumentException e) {
      throw refuse(kind.method(), e);
    }
    return runner.run(signature, input, output);
  }

  /** A reduce-scatter or a scatter. */
  <R> R scatter(
      Kind kind,
      @Nullable Tensor in,
      Tensor out,
      ReduceOp op,
      int root,
      long[] counts,
      Runner<R> runner) {
    Memory input = HostMemory.EMPTY;
    Memory output;
    Signature signature;
    try {
      output = Tensors.writable(out);
      Reducer.check(out.dtype(), op);
      signature = divided(kind, "output", out, op, root, counts);
      if (!kind.isFromRoot() || root == rank()) {
        input = Tensors.readable(in);
        Arguments.checkAlike(requireNonNull(in), out);
        checkWhole("input", in, input, output, requireNonNull(signature.input()));
      }
    } catch (IllegalArgumentException e) {
      throw refuse(kind.method(), e);
    }
    return runner.run(signature, input, output);
  }

  /** Returns the signature of a call in which {@code block} is this rank's part of a whole. */
  private Signature divided(
      Kind kind, String role, Tensor block, ReduceOp op, int root, long[] counts) {
    int size = size();
    if (kind.isFromRoot() || kind.isToRoot()) {
      Arguments.checkRank("root", root, size);
    }
    if (counts == EVEN) {
      return signatures.of(kind, block.dtype(), block.count() * size, size, op, root);
    }
    Signature signature = signatures.divided(kind, block.dtype(), counts, size, op, root);
    Arguments.checkCount(role, block, counts[rank()], "this rank's count");
    return signature;
  }

  private void checkWhole(String role, Tensor tensor, Memory whole, Memory block, Blocks blocks) {
    Arguments.checkCount(role, tensor, blocks.total(), "a block for each slot, empty ones too");
    Arguments.checkApartOrOwn(block, whole, blocks.start(rank()) * tensor.dtype().byteSize());
  }

  <R> R allToAll(Tensor in, long[] sendCounts, Tensor out, long[] recvCounts, Runner<R> runner) {
    Memory input;
    Memory output;
    Signature signature;
    try {
      input = Tensors.readable(in);
      output = Tensors.writable(out);
      Arguments.checkAlike(in, out);
      Arguments.checkApart(input, output);
      signature =
          sendCounts == EVEN
              ? evenAllToAll(in, out)
              : unevenAllToAll(in, sendCounts, out, recvCounts);
    } catch (IllegalArgumentException e) {
      throw refuse("allToAll", e);
    }
    return runner.run(signature, input, output);
  }

  private Signature evenAllToAll(Tensor in, Tensor out) {
    int size = size();
    if (in.count() % size != 0) {
      throw new IllegalArgumentException(
          "The input is %s, which does not divide among %d slots. Pad it, or give counts."
              .formatted(in, size));
    }
    Arguments.checkCount("output", out, in.count(), "as many as the input");
    return signatures.of(
        Kind.ALL_TO_ALL, in.dtype(), in.count(), size, ReduceOp.SUM, Signature.NO_ROOT);
  }

  private Signature unevenAllToAll(Tensor in, long[] sendCounts, Tensor out, long[] recvCounts) {
    Signature signature = signatures.unevenAllToAll(in.dtype(), sendCounts, recvCounts, size());
    Blocks sent = requireNonNull(signature.input());
    Blocks received = requireNonNull(signature.output());
    Arguments.checkCount("input", in, sent.total(), "the sum of the send counts");
    Arguments.checkCount("output", out, received.total(), "the sum of the receive counts");
    if (sent.count(rank()) != received.count(rank())) {
      throw new IllegalArgumentException(
          "Rank %d sends %d elements to itself, but expects %d. Make those two counts equal."
              .formatted(rank(), sent.count(rank()), received.count(rank())));
    }
    return signature;
  }

  FusedAllReduce allReduceAll(List<Tensor> data, ReduceOp op) {
    try {
      FusedAllReduce fusion = lastFusion.get();
      if (fusion == null || !fusion.isOf(data, op)) {
        fusion = new FusedAllReduce(data, op);
        lastFusion = new WeakReference<>(fusion);
      }
      return fusion;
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
          List<Integer> slots = Ranks.sorted(Arrays.stream(ranks).boxed().toList());
          slots.forEach(slot -> Arguments.checkRank("rank to recover", slot, size()));
          return CollectiveOp.admitting(new Admission(Admission.Kind.LISTED, slots));
        });
  }

  private <T> T checked(String method, Supplier<T> call) {
    try {
      return call.get();
    } catch (IllegalArgumentException e) {
      throw refuse(method, e);
    }
  }

  <R> R send(Tensor data, int peer, int tag, Poster<R> poster) {
    Arguments.checkRank("peer", peer, size());
    return poster.post(true, Tensors.readable(data), data.dtype(), peer, tag);
  }

  <R> R recv(Tensor data, int peer, int tag, Poster<R> poster) {
    if (peer != ProcessGroup.ANY_SOURCE) {
      Arguments.checkRank("peer", peer, size());
    }
    return poster.post(false, Tensors.writable(data), data.dtype(), peer, tag);
  }
}
