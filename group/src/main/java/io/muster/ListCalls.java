package io.muster;

import static java.util.Objects.requireNonNull;

import io.muster.collectives.Blocks;
import io.muster.collectives.Signature;
import io.muster.collectives.Signature.Kind;
import io.muster.core.ReduceOp;
import io.muster.core.Reduction;
import io.muster.core.Tensor;
import io.muster.core.memory.Concatenation;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.core.memory.Tensors;
import io.muster.group.collective.CollectiveOp;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Checks and makes the collectives whose blocks are separate tensors. A list becomes a {@link
 * Concatenation}, so such a call has the signature of its flat form, and copies nothing more.
 */
record ListCalls(int rank, int size) {
  /** A list of tensors as one that is divided. */
  private record Divided(List<Tensor> tensors, Concatenation memory, Blocks blocks) {}

  CollectiveOp gathering(Kind kind, Tensor in, @Nullable List<Tensor> out, int root) {
    Memory input = Tensors.readable(in);
    Divided output = hasList(kind, root) ? divided("output", out, true) : null;
    Signature signature = signature(kind, in, output, ReduceOp.SUM, root);
    return new CollectiveOp().set(signature, input, memoryOf(output));
  }

  CollectiveOp scattering(
      Kind kind, @Nullable List<Tensor> in, Tensor out, Reduction op, int root) {
    Memory output = Tensors.writable(out);
    Arguments.checkReduction(out, op);
    Divided input = hasList(kind, root) ? divided("input", in, false) : null;
    return new CollectiveOp().set(signature(kind, out, input, op, root), memoryOf(input), output);
  }

  CollectiveOp allToAll(List<Tensor> in, List<Tensor> out) {
    Divided input = divided("input", in, false);
    Divided output = divided("output", out, true);
    Arguments.checkAlike(in.getFirst(), out.getFirst());
    Arguments.checkApart(input.memory, output.memory);
    Arguments.checkOwnCounts(input.blocks, output.blocks, rank);
    Signature signature =
        Signature.unevenAllToAll(in.getFirst().dtype(), input.blocks, output.blocks);
    return new CollectiveOp().set(signature, input.memory, output.memory);
  }

  private boolean hasList(Kind kind, int root) {
    if (!kind.isFromRoot() && !kind.isToRoot()) {
      return true;
    }
    Arguments.checkRank("root", root, size);
    return root == rank;
  }

  private static Memory memoryOf(@Nullable Divided list) {
    return list == null ? HostMemory.EMPTY : list.memory;
  }

  private Divided divided(String role, @Nullable List<Tensor> list, boolean isWritten) {
    if (list == null) {
      throw new IllegalArgumentException("The " + role + " list is null.");
    }
    List<Tensor> tensors = new ArrayList<>(list);
    if (tensors.size() != size) {
      throw new IllegalArgumentException(
          "The %s list has %d tensors. Give one for each of the %d slots, empty ones too."
              .formatted(role, tensors.size(), size));
    }
    List<Concatenation.Part> parts = new ArrayList<>();
    for (Tensor tensor : tensors) {
      Memory memory = isWritten ? Tensors.writable(tensor) : Tensors.readable(tensor);
      Arguments.checkSameDevice(tensors.getFirst(), tensor);
      if (tensor.dtype() != tensors.getFirst().dtype()) {
        throw new IllegalArgumentException(
            "The %s list has both %s and %s. Give all its tensors the same dtype."
                .formatted(role, tensors.getFirst(), tensor));
      }
      parts.add(new Concatenation.Part(memory, tensor.dtype()));
    }
    Concatenation memory = new Concatenation(parts);
    if (isWritten && memory.overlapsItself()) {
      throw new IllegalArgumentException(
          "Two tensors of the " + role + " list overlap. Give each slot a tensor of its own.");
    }
    return new Divided(
        tensors, memory, Blocks.of(tensors.stream().mapToLong(Tensor::count).toArray()));
  }

  /** Returns the signature of a call in which {@code block} is this rank's part of a list. */
  private Signature signature(
      Kind kind, Tensor block, @Nullable Divided list, Reduction op, int root) {
    // Only the root has the list, so the other ranks can know the counts only if all are equal.
    boolean isEven = root != Signature.NO_ROOT;
    for (int slot = 0; list != null && slot < size; slot++) {
      Tensor tensor = list.tensors.get(slot);
      Arguments.checkAlike(block, tensor);
      if (isEven || slot == rank) {
        Arguments.checkCount(
            "list's tensor " + slot, tensor, block.count(), "as many as this rank's own");
      }
      Memory memory = Tensors.readable(tensor);
      if (memory.overlaps(Tensors.readable(block))
          && (slot != rank || !memory.coincides(Tensors.readable(block)))) {
        throw new IllegalArgumentException(
            "This rank's own tensor overlaps the list's tensor %d. Pass a separate one, or exactly the list's tensor %d."
                .formatted(slot, rank));
      }
    }
    Blocks blocks = isEven ? Blocks.even(size, block.count()) : requireNonNull(list).blocks;
    return Signature.divided(kind, block.dtype(), blocks, op, root);
  }
}
