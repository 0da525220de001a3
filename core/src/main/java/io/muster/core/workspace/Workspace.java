package io.muster.core.workspace;

import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.Reduction;
import io.muster.core.memory.BufferPool;
import io.muster.core.memory.Concatenation;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.core.memory.SharedHeap;
import io.muster.core.memory.Span;
import io.muster.core.reduce.Destination;
import io.muster.core.reduce.Identities;
import io.muster.core.reduce.Reducer;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/**
 * A collective's access to its tensors on the host, a chunk at a time: it reads the input, and
 * writes or reduces into the output. One workspace serves one collective after another.
 *
 * <p>Invariant: when the collective works in place, every byte of the output is in the {@link
 * UndoCopy} before it is first overwritten. So {@link #undo} can restore the input at any moment,
 * and algorithms need do nothing for that. A reduction saves the old bytes in the same pass as it
 * writes the new ones, which is why one class does both.
 */
public final class Workspace implements AutoCloseable {
  private final BufferPool buffers;
  private final UndoCopy undo;

  /** Points at the chunk of this rank's tensor that is being read. */
  private final Span own = new Span();

  /** Points at the chunk of the undo copy that is being filled. */
  private final Span window = new Span();

  private final Destination destination = new Destination();
  private final SharedHeap heap;
  private final int maxChunkBytes;

  /** Holds a chunk of the input that lies in several tensors, and so must be joined. */
  private final Span inputScratch = new Span();

  /** Holds a chunk on its way to the output. */
  private final Span outputScratch = new Span();

  private final Reducer reducer = new Reducer();

  private Memory input = HostMemory.EMPTY;
  private Memory output = HostMemory.EMPTY;
  private DType dtype = DType.INT8;
  private Reduction op = ReduceOp.SUM;
  private boolean inPlace;

  /** How many of a reduction's first operands count. */
  private int operandLimit;

  /** Windows on each operand, for a chunk that lies in several tensors. */
  private Span[] parts = new Span[0];

  /**
   * The array that {@link #parts} was before. A program may alternate scans and other reductions.
   */
  private Span[] otherParts = new Span[0];

  /** The operands of a step of a scan. */
  private final Span[] single = new Span[1];

  private final Span[] pair = new Span[2];

  /** Holds the partial result of a step of a scan. */
  private final Span partialScratch = new Span();

  /**
   * Creates a workspace that takes scratch space of up to {@code maxChunkBytes} when it needs it.
   */
  public Workspace(BufferPool buffers, SharedHeap heap, int maxChunkBytes) {
    this.heap = heap;
    this.maxChunkBytes = maxChunkBytes;
    this.buffers = buffers;
    undo = new UndoCopy(buffers, heap);
  }

  /**
   * Starts a collective.
   *
   * @param inPlace whether the output is the part of the input that this rank would send to itself
   */
  public void begin(Memory input, Memory output, DType dtype, Reduction op, boolean inPlace) {
    this.input = input;
    this.output = output;
    // Skip the writes if unchanged: storing a reference runs the GC's write barrier.
    if (this.dtype != dtype || this.op != op) {
      this.dtype = dtype;
      this.op = op;
    }
    this.inPlace = inPlace;
    operandLimit = Integer.MAX_VALUE;
  }

  /** Makes this collective {@link #reduce} only so many of the first operands, as a scan does. */
  public void limitOperands(int count) {
    operandLimit = count;
  }

  public Memory input() {
    return input;
  }

  /** Returns the output. Whoever writes to it directly calls {@link #prepareOutput} first. */
  public Memory output() {
    return output;
  }

  public SharedHeap heap() {
    return heap;
  }

  /** Says whether some peer is on this host, and so could read undo copies in the shared heap. */
  public void shareUndoCopies(boolean mayShare) {
    undo.setMayShare(mayShare);
  }

  /**
   * Returns the memory of this collective's undo copy, or null if that is not in the shared heap.
   */
  public @Nullable Memory sharedUndoCopy() {
    return inPlace ? undo.sharedFor(output) : null;
  }

  /** Leaves the undo copy as it is for good, because peers may go on reading it. */
  public void abandonUndoCopy() {
    undo.abandonShared();
  }

  /** Fills {@code target} from a part of the input that has not been overwritten. */
  public void readInput(long offset, Span target) {
    input.read(offset, target);
  }

  /** Fills {@code target} from the output. */
  public void readOutput(long offset, Span target) {
    output.read(offset, target);
  }

  /** Saves the output up to an offset, if it is in place. */
  public void prepareOutput(long end) {
    if (inPlace) {
      undo.saveUpTo(output, end);
    }
  }

  /**
   * Saves the output up to an offset in the {@link #sharedUndoCopy}, for other processes to read.
   */
  public void saveForPeers(long end) {
    long saved = undo.savedBytes();
    if (saved < end) {
      undo.next(output, end, window);
      heap.copyIn(output, saved, window.segment(), window.offset(), window.length());
      undo.onSaved(window.length());
    }
  }

  /** Writes {@code source} to the output. */
  public void writeOutput(long offset, Span source) {
    prepareOutput(offset + source.length());
    output.write(offset, source);
  }

  /** Copies a chunk of one block of the input to the output, unless they are the same bytes. */
  public void copy(long inputOffset, long outputOffset, int length) {
    if (input != output && !input.overlaps(output)) {
      output.write(outputOffset, input.pointAt(inputOffset, length, own));
    }
  }

  /** Fills a part of the output with zeros. */
  public void clear(long offset, long length) {
    buffers.fit(outputScratch, (int) Math.min(maxChunkBytes, length)).segment().fill((byte) 0);
    for (long done = 0; done < length; done += maxChunkBytes) {
      writeOutput(
          offset + done, outputScratch.resize((int) Math.min(maxChunkBytes, length - done)));
    }
  }

  /**
   * Combines the operands in order, and writes the result to the output.
   *
   * @param operands one chunk from each rank. That at {@code self} is ignored: the input is used.
   * @param mirror if not null, gets the result too
   * @param forPeers whether other processes will read the mirror
   */
  public void reduce(
      long inputOffset,
      long outputOffset,
      int length,
      Span[] operands,
      int self,
      @Nullable Span mirror,
      boolean forPeers) {
    int count = Math.min(operands.length, operandLimit);
    if (count == 0) {
      writeIdentity(outputOffset, length);
      return;
    } else if (parts.length != count) {
      resizeParts(count);
    }
    // An exclusive scan leaves this rank's operand out. Any other can take its place in the kernel.
    int inTensor = self < count ? self : 0;
    for (int done = 0, part; done < length; done += part) {
      long offset = outputOffset + done;
      part = output.pointAt(offset, length - done, destination.reset()).length();
      for (int i = 0; i < parts.length; i++) {
        if (i == self) {
          input.pointAt(inputOffset + done, part, parts[i]);
        } else {
          parts[i].pointInto(operands[i], done, part);
        }
      }
      if (mirror != null) {
        destination.mirror.pointInto(mirror, done, part);
        destination.streaming = forPeers && heap.isStreaming();
      }
      if (inPlace && undo.savedBytes() == offset) {
        undo.next(output, offset + part, destination.undo);
      } else {
        prepareOutput(offset + part);
      }
      reducer.reduce(dtypeAt(offset), op, parts, inTensor, destination);
      undo.onSaved(destination.undo.length());
    }
    parts[inTensor].clear();
  }

  private void resizeParts(int count) {
    Span[] resized = otherParts;
    if (resized.length != count) {
      resized = new Span[count];
      Arrays.setAll(resized, _ -> new Span());
    }
    otherParts = parts;
    parts = resized;
  }

  private void writeIdentity(long offset, int length) {
    byte[] element = Identities.of(dtype, op);
    int run = Math.min(length, maxChunkBytes - maxChunkBytes % element.length);
    MemorySegment copies = buffers.fit(outputScratch, run).segment();
    MemorySegment.copy(MemorySegment.ofArray(element), 0, copies, 0, Math.min(run, element.length));
    for (int filled = element.length; filled < run; filled *= 2) {
      MemorySegment.copy(copies, 0, copies, filled, Math.min(filled, run - filled));
    }
    for (int done = 0; done < length; done += run) {
      writeOutput(offset + done, outputScratch.resize(Math.min(run, length - done)));
    }
  }

  /**
   * Takes this rank's step of a scan on one chunk: it adds its input to the partial result of the
   * ranks before it, and writes its output.
   *
   * @param before null on the first rank
   * @param after gets the partial result that includes this rank; null on the last
   */
  public void scan(long offset, int length, @Nullable Span before, @Nullable Span after, int self) {
    int partialBytes = length * partialWidth();
    Span total = after != null ? after : buffers.fit(partialScratch, partialBytes);
    pair[1] = inputChunk(offset, length);
    if (before == null || partialBytes > length) {
      single[0] = pair[1];
      reducer.reducePartly(dtype, op, single, 0, into(total));
      pair[1] = total;
    }
    if (before != null) {
      pair[0] = before;
      reducer.reducePartly(Reducer.partialDtype(dtype, op), op, pair, 1, into(total));
    }
    Span result = operandLimit > self ? total : before;
    if (result == null) {
      writeIdentity(offset, length);
    } else {
      single[0] = result;
      reducePartials(buffers.fit(outputScratch, length), single, operandLimit);
      writeOutput(offset, outputScratch);
    }
  }

  /** Combines the operands as {@link #reduce} does, but into a target that is off the heap. */
  public void reduceInto(Span target, long inputOffset, Span[] operands, int self) {
    operands[self] = inputChunk(inputOffset, target.length());
    reducer.reduce(dtypeAt(0), op, operands, self, into(target));
  }

  /**
   * Returns how many times wider than the tensor a reduction over only some of the ranks is, or
   * zero if this one cannot be done in two steps.
   */
  public int partialWidth() {
    return input instanceof Concatenation fused && (fused.isMixed() || fused.byteSize() == 0)
        ? 0
        : Reducer.partialWidth(dtypeAt(0), op);
  }

  private DType dtypeAt(long offset) {
    return input instanceof Concatenation fused ? fused.dtypeAt(offset) : dtype;
  }

  /**
   * Combines like {@link #reduceInto}, but only some of the ranks' chunks, into a partial result.
   */
  public void reducePartly(Span target, long inputOffset, Span[] operands, int self) {
    operands[self] = inputChunk(inputOffset, target.length() / partialWidth());
    reducer.reducePartly(dtypeAt(0), op, operands, self, into(target));
  }

  /** Combines partial results into another. */
  public void combinePartials(Span target, Span[] partials) {
    reducer.reducePartly(Reducer.partialDtype(dtypeAt(0), op), op, partials, 0, into(target));
  }

  /** Combines partial results that cover all the {@code ranks} into a final one. */
  public void reducePartials(Span target, Span[] partials, int ranks) {
    reducer.reducePartials(dtypeAt(0), op, partials, ranks, into(target));
  }

  private Destination into(Span target) {
    destination.reset().pointInto(target, 0, target.length());
    return destination;
  }

  /** Returns a chunk of the input, which is copied if it lies in several tensors. */
  private Span inputChunk(long offset, int length) {
    if (input.pointAt(offset, length, own).length() == length) {
      return own;
    }
    input.read(offset, buffers.fit(inputScratch, length));
    return inputScratch;
  }

  /** Restores the input to what it was at {@link #begin}. */
  public void undo() {
    undo.restore(output);
  }

  /** Ends the collective, and lets go of its tensors. */
  public void end() {
    undo.forget();
    input = HostMemory.EMPTY;
    output = HostMemory.EMPTY;
    own.clear();
    destination.output.clear();
  }

  /** Frees the workspace's own memory. */
  @Override
  public void close() {
    undo.close();
    buffers.release(inputScratch);
    buffers.release(outputScratch);
    buffers.release(partialScratch);
  }
}
