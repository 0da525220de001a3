package io.muster.transport.link.tcp;

import static java.util.Objects.requireNonNull;

import io.muster.transport.Frame;
import io.muster.transport.link.SendBuffer;
import io.muster.transport.link.StreamLink;
import io.muster.transport.wire.WireException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.ByteChannel;
import java.nio.channels.SelectionKey;
import org.jspecify.annotations.Nullable;

/**
 * Frames on a series of TCP connections. The caller polls the socket itself, because handing over
 * to a thread costs more.
 *
 * <p>A connection that breaks loses whatever was on its way. So each end keeps what it has sent
 * until the other acknowledges it, and sends all that it still keeps again on the next connection.
 * A connection starts with the position of its first byte in the stream, from which the receiver
 * knows how many duplicates to skip. Acknowledgements are frames of the stream like any other.
 *
 * <p>Invariant: every byte that the peer has not received is still in the {@link SendBuffer}.
 */
public final class TcpLink extends StreamLink {
  /** A sender keeps at most 8 MiB, which is more than Linux puts on the way by default. */
  private static final int MAX_BLOCKS = 32;

  private static final int BYTES_PER_ACKNOWLEDGEMENT = SendBuffer.BLOCK_BYTES;

  private final Runnable wake;

  /** The position at which this end's bytes on the connection start, until it has been written. */
  private final ByteBuffer ownStart = ByteBuffer.allocate(Long.BYTES);

  /** The position at which the peer's bytes on the connection start, as far as it has come. */
  private final ByteBuffer peersStart = ByteBuffer.allocate(Long.BYTES);

  private final Frame acknowledgement = new Frame();

  private @Nullable ByteChannel socket;
  private Runnable onBroken = () -> {};

  /** Whether a read or a write has failed. After a failed write there may be bytes left to read. */
  private boolean broken;

  /** Whether the connection will bring no more bytes. */
  private boolean ended;

  /** The bytes that the connection has yet to bring, and that an earlier one has brought. */
  private long duplicateBytes;

  private long acknowledgedBytes;

  /** How many bytes the peer has acknowledged. Those that are being sent again are freed later. */
  private long confirmedBytes;

  private volatile long writtenBytes;

  /** Whether any byte has been read since the last {@link #isStalled}. */
  private boolean hasRead;

  private boolean asleep;

  /** Creates a link that runs {@code wake} to end the rank's sleep before it has begun. */
  public TcpLink(Runnable wake) {
    this.wake = wake;
  }

  @Override
  public boolean connect(ByteChannel socket, Runnable onBroken) {
    this.socket = socket;
    this.onBroken = onBroken;
    broken = false;
    ended = false;
    hasRead = true;
    ownStart.clear().putLong(0, out.rewind());
    peersStart.clear();
    return true;
  }

  @Override
  protected boolean makeRoom() {
    if (!flush()) {
      return false;
    }
    var _ = peek(acknowledgement); // A rank that only sends reads acknowledgements nowhere else.
    out.discardUpTo(confirmedBytes);
    return out.claim(Frame.MAX_PAYLOAD_BYTES, acknowledgement) || out.addBlock(MAX_BLOCKS);
  }

  @Override
  public boolean flush() {
    // One more block is allowed here, or two ends with full buffers would wait for each other.
    if (receivedBytes - acknowledgedBytes >= BYTES_PER_ACKNOWLEDGEMENT
        && (out.claim(0, acknowledgement)
            || (out.addBlock(MAX_BLOCKS + 1) && out.claim(0, acknowledgement)))) {
      acknowledgedBytes = receivedBytes;
      acknowledgement.writeAcknowledgement(receivedBytes);
      out.commit(0);
    }
    boolean hasRoom = write(ownStart);
    while (hasRoom && out.unwritten().hasRemaining()) {
      hasRoom = write(out.unwritten());
    }
    // A socket that is full may have taken bytes that TLS does not yet count as written.
    long offered = hasRoom || broken ? out.written() : out.end();
    if (offered > writtenBytes) {
      writtenBytes = offered;
    }
    return hasRoom;
  }

  /** Writes what the socket has room for, and returns whether that was all. */
  private boolean write(ByteBuffer bytes) {
    try {
      if (bytes.hasRemaining() && !broken) {
        requireNonNull(socket).write(bytes);
      }
    } catch (IOException e) {
      broken = true;
      onBroken.run();
    }
    return !bytes.hasRemaining();
  }

  @Override
  public boolean peek(Frame frame) {
    for (; super.peek(frame); release()) {
      if (!frame.isAcknowledgement()) {
        return true;
      } else if (frame.key() > out.end()) {
        throw new WireException("an acknowledgement of bytes that were never sent");
      }
      confirmedBytes = frame.key();
      out.discardUpTo(confirmedBytes);
    }
    return false;
  }

  @Override
  protected void read() {
    if (peersStart.hasRemaining() && !readStart()) {
      return;
    }
    while (duplicateBytes > 0) {
      int skipped = read(in.slice(in.position(), (int) Math.min(in.remaining(), duplicateBytes)));
      if (skipped == 0) {
        return;
      }
      duplicateBytes -= skipped;
    }
    receivedBytes += read(in);
  }

  private boolean readStart() {
    read(peersStart);
    if (peersStart.hasRemaining()) {
      return false;
    }
    long start = peersStart.getLong(0);
    if (start < 0 || start > receivedBytes) {
      throw new WireException("a stream that resumes at " + start + ", after " + receivedBytes);
    }
    duplicateBytes = receivedBytes - start;
    return true;
  }

  private int read(ByteBuffer room) {
    int bytes;
    try {
      bytes = ended ? 0 : requireNonNull(socket).read(room);
    } catch (IOException e) {
      bytes = -1;
    }
    if (bytes < 0) {
      ended = true;
      broken = true;
      onBroken.run();
      return 0;
    }
    hasRead |= bytes > 0;
    if (asleep && bytes > 0) {
      wake.run(); // The socket is no longer ready, but the rank may have looked for these bytes.
    }
    return bytes;
  }

  @Override
  public long writtenBytes() {
    return writtenBytes;
  }

  @Override
  public boolean isStalled(long peersWrittenBytes) {
    read();
    boolean stalled = !hasRead && firstMissing(peersWrittenBytes) >= 0;
    hasRead = false;
    return stalled;
  }

  @Override
  public void setAsleep(boolean asleep) {
    this.asleep = asleep;
  }

  @Override
  public String transport() {
    return TcpProvider.NAME;
  }

  @Override
  public boolean hasFramesInFlight() {
    return !ended;
  }

  @Override
  public boolean isDisconnected() {
    return broken;
  }

  @Override
  public int interest() {
    boolean wantsRoom = !broken && out.unwritten().hasRemaining();
    return (ended ? 0 : SelectionKey.OP_READ) | (wantsRoom ? SelectionKey.OP_WRITE : 0);
  }
}
