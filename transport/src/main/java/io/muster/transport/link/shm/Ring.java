package io.muster.transport.link.shm;

import static io.muster.core.memory.Segments.offHeap;

import io.muster.transport.Frame;
import io.muster.transport.link.MappedFiles;
import io.muster.transport.wire.WireException;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.lang.invoke.VarHandle;
import java.nio.channels.FileChannel;
import java.nio.file.Path;

/**
 * Frames from one process to another, through a file that both have mapped. Each has an instance,
 * and uses only the writer's methods or only the reader's.
 *
 * <pre>
 *     0  i64  head   how far the reader has read
 *   128  i64  sleep  zero while the reader is awake, else the number of its sleep
 *   256       records, each of whole cache lines
 * </pre>
 *
 * <p>A record holds one frame, and starts with a <em>stamp</em> made of the record's position and
 * whether it is one cache line long. The writer stores the stamp last, and the reader polls nothing
 * else. A short frame follows the stamp in the same line, and so crosses between cores in one move.
 * A longer one has its payload from the next line on. The last record of a lap may hang over the
 * end, into spare room, so that none is ever split.
 *
 * <p>Invariant: the word at the writer's position is not that position's stamp until it is
 * committed. Stamps differ from lap to lap, so nothing needs cleaning, unless an old payload
 * happens to look like the next stamp. The writer checks for that, and keeps one line free so that
 * it may.
 */
final class Ring implements AutoCloseable {
  private static final int LINE = 64;
  private static final int HEAD = 0;
  private static final int SLEEP = 2 * LINE;
  private static final int RECORDS = 4 * LINE;
  private static final int MAX_SHORT_PAYLOAD = LINE - Long.BYTES - Frame.HEADER_BYTES;

  private static final VarHandle WORD = ValueLayout.JAVA_LONG.varHandle();

  /** The smallest capacity. Capacities are powers of two. */
  static final int MIN_CAPACITY = 128 << 10;

  /** The largest capacity. A larger ring would only push tensors out of the cache. */
  static final int MAX_CAPACITY = 1 << 20;

  private final int capacity;
  private final Arena arena = Arena.ofShared();
  private final MemorySegment memory;

  /** Where the next record starts. It counts whole laps too, and so never wraps around. */
  private long position;

  /** The length of the next record, once it has been claimed or peeked. */
  private int length;

  /** For the writer: how far it may go, as of its last look at the head. */
  private long limit;

  /** Maps a file that {@link #create} has made. */
  Ring(Path file, int capacity) throws IOException {
    if (capacity < MIN_CAPACITY || capacity > MAX_CAPACITY || Integer.bitCount(capacity) != 1) {
      throw new IOException("a ring of " + capacity + " bytes");
    }
    this.capacity = capacity;
    int bytes = fileBytes(capacity);
    memory = MappedFiles.map(file, FileChannel.MapMode.READ_WRITE, bytes, bytes, arena);
  }

  /** Makes the file, with all its pages, and maps it. */
  static Ring create(Path file, int capacity) throws IOException {
    try (RandomAccessFile created = MappedFiles.create(file)) {
      MappedFiles.allocate(created, 0, fileBytes(capacity));
    }
    return new Ring(file, capacity);
  }

  static int fileBytes(int capacity) {
    return RECORDS + capacity + recordBytes(Frame.MAX_PAYLOAD_BYTES);
  }

  int fileBytes() {
    return fileBytes(capacity);
  }

  private static int recordBytes(int payloadBytes) {
    return payloadBytes <= MAX_SHORT_PAYLOAD ? LINE : LINE + ((payloadBytes + LINE - 1) & -LINE);
  }

  private long offsetOf(long position) {
    return RECORDS + (position & (capacity - 1));
  }

  private long frameStart(boolean isShort) {
    return offsetOf(position) + (isShort ? Long.BYTES : LINE - Frame.HEADER_BYTES);
  }

  private static long stamp(long position, boolean isShort) {
    return position + (isShort ? 3 : 2);
  }

  private static boolean isStamp(long word, long position) {
    return (word | 1) == stamp(position, true);
  }

  private long nextPosition() {
    return Math.min(position + length, (position | (capacity - 1)) + 1);
  }

  /** Points {@code frame} at room for a payload, or returns false if there is none. */
  boolean claim(int payloadBytes, Frame frame) {
    length = recordBytes(payloadBytes);
    long next = nextPosition();
    if (next >= limit) {
      limit = (long) WORD.getAcquire(offHeap(memory), (long) HEAD) + capacity;
      if (next >= limit) {
        return false;
      }
    }
    frame.pointAtRoom(memory, frameStart(length == LINE), payloadBytes);
    return true;
  }

  /** Shows the claimed record to the reader. */
  void commit() {
    assert nextPosition() < limit : "a commit needs a claim that found room";
    long next = nextPosition();
    if (isStamp((long) WORD.get(offHeap(memory), offsetOf(next)), next)) {
      WORD.set(offHeap(memory), offsetOf(next), 0L);
    }
    WORD.setRelease(offHeap(memory), offsetOf(position), stamp(position, length == LINE));
    position = next;
  }

  /** Points {@code frame} at the next frame, or returns false if none has come. */
  boolean peek(Frame frame) {
    long word = (long) WORD.getAcquire(offHeap(memory), offsetOf(position));
    if (!isStamp(word, position)) {
      return false;
    }
    frame.pointAtFrame(memory, frameStart(word == stamp(position, true)));
    length = recordBytes(frame.length());
    if (word != stamp(position, length == LINE)) {
      throw new WireException(
          "a frame of " + frame.length() + " bytes in the wrong kind of record");
    }
    return true;
  }

  /** Gives the peeked record back to the writer, and returns its length. */
  int release() {
    position = nextPosition();
    WORD.setRelease(offHeap(memory), (long) HEAD, position);
    return length;
  }

  void readerSleepVolatile(long sleep) {
    WORD.setVolatile(offHeap(memory), (long) SLEEP, sleep);
  }

  long readerSleepVolatile() {
    return (long) WORD.getVolatile(offHeap(memory), (long) SLEEP);
  }

  @Override
  public void close() {
    arena.close();
  }
}
