package io.muster.core.workspace;

import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.memory.BufferPool;
import io.muster.core.memory.Concatenation;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.core.memory.NativeLibrary;
import io.muster.core.memory.Span;
import io.muster.core.reduce.Destination;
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
  /** Bytes that can be read only into native memory. */
  public interface Source {
    /** Fills {@code target} with what belongs at an offset of the output, or returns false. */
    boolean read(long outputOffset, Span target);
  }

  private final BufferPool buffers;
  private final UndoCopy undo;

  /** Points at the chunk of this rank's tensor that is being read. */
  private final Span own = new Span();

  /** Points at the chunk of the output or of the undo copy that is being filled. */
  private final Span window = new Span();

  private final Destination destination = new Destination();
  private final StoreTuner tuner = new StoreTuner();
  private final int maxChunkBytes;

  /** Holds a chunk of the input that lies in several tensors, and so must be joined. */
  private final Span inputScratch = new Span();

  /** Holds a chunk on its way to the output. */
  private final Span outputScratch = new Span();

  private final Reducer reducer = new Reducer();

  private Memory input = HostMemory.EMPTY;
  private Memory output = HostMemory.EMPTY;
  private DType dtype = DType.INT8;
  private ReduceOp op = ReduceOp.SUM;
  private boolean inPlace;

  /** Windows on each operand, for a chunk that lies in several tensors. */
  private Span[] parts = new Span[0];

  /**
   * Creates a workspace that takes scratch space of up to {@code maxChunkBytes} when it needs it.
   */
  public Workspace(BufferPool buffers, int maxChunkBytes) {
    this.maxChunkBytes = maxChunkBytes;
    this.buffers = buffers;
    undo = new UndoCopy(buffers);
  }

  /**
   * Starts a collective.
   *
   * @param inPlace whether the output is the part of the input that this rank would send to itself
   */
  public void begin(Memory input, Memory output, DType dtype, ReduceOp op, boolean inPlace) {
    this.input = input;
    this.output = output;
    // Skip the writes if unchanged: storing a reference runs the GC's write barrier.
    if (this.dtype != dtype || this.op != op) {
      this.dtype = dtype;
      this.op = op;
    }
    this.inPlace = inPlace;
  }

  public boolean isInPlace() {
    return inPlace;
  }

  /**
   * From now on makes the undo copies that fit in this part of a shared buffer, where peers can
   * read them. It must not be called once the collective has saved anything.
   */
  public void keepUndoCopiesIn(MemorySegment shared) {
    undo.useShared(shared);
  }

  /** Returns whether this collective has an undo copy, and makes it in the shared buffer. */
  public boolean isUndoCopyShared() {
    return inPlace && undo.isSharedFor(output);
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
  private void prepareOutput(long end) {
    if (inPlace) {
      undo.saveUpTo(output, end);
    }
  }

  /** Saves the output up to an offset in the shared buffer, for other processes to read. */
  public void saveForPeers(long end) {
    assert isUndoCopyShared() : "peers cannot read this undo copy";
    while (undo.savedBytes() < end) {
      long offset = undo.savedBytes();
      Span from = pointAt(output, offset, Math.toIntExact(end - offset), own);
      copyForPeers(from, undo.next(output, offset + from.length(), window));
      undo.onSaved(from.length());
    }
  }

  private void copyForPeers(Span from, Span to) {
    if (NativeLibrary.isLoaded() && to.length() >= StoreTuner.MIN_TIMED_BYTES) {
      long startNs = System.nanoTime();
      NativeLibrary.copy(
          from.segment(),
          from.offset(),
          to.segment(),
          to.offset(),
          to.length(),
          tuner.isStreaming());
      tuner.onWritten(to.length(), System.nanoTime() - startNs);
    } else {
      to.copyFrom(from.segment(), from.offset());
    }
  }

  /** Points a span at the contiguous bytes from an offset, up to a length. */
  private static Span pointAt(Memory memory, long offset, int maxLength, Span span) {
    return memory instanceof Concatenation fused
        ? fused.pointAt(offset, maxLength, span)
        : span.point(memory.segment(), offset, maxLength);
  }

  /** Writes {@code source} to the output. */
  public void writeOutput(long offset, Span source) {
    prepareOutput(offset + source.length());
    output.write(offset, source);
  }

  /** Fills a part of the output, or returns false if the source fails, with a part overwritten. */
  public boolean fillOutput(long offset, int length, Source source) {
    prepareOutput(offset + length);
    if (isNative(output)) {
      return source.read(offset, window.point(output.segment(), offset, length));
    }
    for (int done = 0; done < length; done += maxChunkBytes) {
      if (!source.read(
          offset + done, buffers.fit(outputScratch, Math.min(maxChunkBytes, length - done)))) {
        return false;
      }
      output.write(offset + done, outputScratch);
    }
    return true;
  }

  /** Returns where other processes of this host can read the input, or zero if they cannot. */
  public long inputAddress() {
    if (!input.isAlive()) {
      throw new IllegalStateException("Already closed");
    }
    return isNative(input) ? input.segment().address() : 0;
  }

  /** Copies a chunk of the input to the output, unless they are the same bytes. */
  public void copy(long inputOffset, long outputOffset, int length) {
    if (input != output && !input.overlaps(output)) {
      output.write(outputOffset, own.point(input.segment(), inputOffset, length));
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
    if (parts.length != operands.length) {
      parts = new Span[operands.length];
      Arrays.setAll(parts, _ -> new Span());
    }
    for (int done = 0, part; done < length; done += part) {
      long offset = outputOffset + done;
      part = pointAt(output, offset, length - done, destination.reset()).length();
      for (int i = 0; i < parts.length; i++) {
        if (i == self) {
          pointAt(input, inputOffset + done, part, parts[i]);
        } else {
          parts[i].pointInto(operands[i], done, part);
        }
      }
      if (mirror != null) {
        destination.mirror.pointInto(mirror, done, part);
        destination.streaming = forPeers && tuner.isStreaming();
      }
      if (inPlace && undo.savedBytes() == offset) {
        undo.next(output, offset + part, destination.undo);
      } else {
        prepareOutput(offset + part);
      }
      reducer.reduce(dtypeAt(offset), op, parts, self, destination);
      undo.onSaved(destination.undo.length());
    }
    parts[self].clear();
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

  /** Combines partial results that cover all the {@code ranks}, and writes them to the output. */
  public void reducePartials(long outputOffset, Span[] partials, int ranks) {
    buffers.fit(outputScratch, partials[0].length() / partialWidth());
    reducer.reducePartials(dtypeAt(0), op, partials, ranks, into(outputScratch));
    writeOutput(outputOffset, outputScratch);
  }

  private Destination into(Span target) {
    destination.reset().pointInto(target, 0, target.length());
    return destination;
  }

  private static boolean isNative(Memory memory) {
    return memory instanceof HostMemory host && host.segment().isNative();
  }

  /** Returns a chunk of the input, which is copied if it lies in several tensors. */
  private Span inputChunk(long offset, int length) {
    if (pointAt(input, offset, length, own).length() == length) {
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
  }
}
