package io.muster.transport.link;

import io.muster.transport.Frame;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;

/**
 * The outgoing bytes of a stream, from when a frame is claimed until its bytes are discarded. A
 * <em>position</em> counts the stream's bytes from its start.
 *
 * <p>The bytes lie in blocks, so that the buffer takes only as much memory as has ever been on its
 * way at once. A frame never spans two blocks.
 */
public final class SendBuffer {
  public static final int BLOCK_BYTES = 256 * 1024;

  private static final class Block {
    final MemorySegment memory;

    /** Up to the limit: committed. From the position on: not yet written to the stream. */
    final ByteBuffer bytes;

    /** The stream's position at the block's first byte. */
    long start;

    Block(MemorySegment memory) {
      this.memory = memory;
      bytes = memory.asByteBuffer();
    }

    Block startAt(long position) {
      start = position;
      bytes.limit(0);
      return this;
    }

    long end() {
      return start + bytes.limit();
    }
  }

  private final Arena arena;

  /** The blocks that hold bytes, in order. There is always one. */
  private final List<Block> blocks = new ArrayList<>();

  private final ArrayDeque<Block> spare = new ArrayDeque<>();

  /** The index of the block that is being written. */
  private int writing;

  SendBuffer(Arena arena) {
    this.arena = arena;
    addBlockAt(0);
  }

  private void addBlockAt(long position) {
    Block block = spare.isEmpty() ? new Block(arena.allocate(BLOCK_BYTES, 64)) : spare.pop();
    blocks.add(block.startAt(position));
  }

  /** Points a frame at room in the last block, or returns false if that has too little. */
  public boolean claim(int payloadBytes, Frame frame) {
    Block last = blocks.getLast();
    frame.pointAtRoom(last.memory, last.bytes.limit(), payloadBytes);
    return last.bytes.limit() + Frame.footprint(payloadBytes) <= BLOCK_BYTES;
  }

  /** Appends the claimed frame to the stream. */
  public void commit(int payloadBytes) {
    ByteBuffer last = blocks.getLast().bytes;
    last.limit(last.limit() + Frame.footprint(payloadBytes));
  }

  /** Starts a new block, unless there are so many already. Returns whether it did. */
  public boolean addBlock(int maxBlocks) {
    if (blocks.size() >= maxBlocks) {
      return false;
    }
    addBlockAt(blocks.getLast().end());
    return true;
  }

  /** Returns the next bytes to write, which are empty if there are none. Writing consumes them. */
  public ByteBuffer unwritten() {
    while (writing < blocks.size() - 1 && !blocks.get(writing).bytes.hasRemaining()) {
      writing++;
    }
    return blocks.get(writing).bytes;
  }

  /** Returns the position up to which the bytes have been written. */
  public long written() {
    return blocks.get(writing).start + blocks.get(writing).bytes.position();
  }

  /** Returns the position after the last committed byte. */
  public long end() {
    return blocks.getLast().end();
  }

  /** Frees the blocks that have been written, and that end at or before a position. */
  public void discardUpTo(long position) {
    for (; writing > 0 && blocks.getFirst().end() <= position; writing--) {
      spare.push(blocks.removeFirst());
    }
    if (position == end() && written() == position) {
      blocks.getFirst().startAt(position);
    }
  }

  /** Makes all the bytes that it still holds unwritten, and returns the position of the first. */
  public long rewind() {
    blocks.forEach(block -> block.bytes.position(0));
    writing = 0;
    return blocks.getFirst().start;
  }
}
