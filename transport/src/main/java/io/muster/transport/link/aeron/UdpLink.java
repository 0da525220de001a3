package io.muster.transport.link.aeron;

import io.aeron.ExclusivePublication;
import io.aeron.Publication;
import io.aeron.Subscription;
import io.aeron.logbuffer.ControlledFragmentHandler;
import io.aeron.logbuffer.Header;
import io.muster.transport.link.StreamLink;
import java.nio.ByteBuffer;
import org.agrona.DirectBuffer;
import org.agrona.concurrent.UnsafeBuffer;

/**
 * Frames on two Aeron UDP streams, one each way. A frame is larger than a packet, so the streams
 * carry plain bytes, in messages of one datagram each.
 */
final class UdpLink extends StreamLink implements ControlledFragmentHandler {
  private final UdpDriver driver;
  private final Subscription subscription;
  private final ExclusivePublication publication;

  private final UnsafeBuffer source = new UnsafeBuffer();

  /** How much of the next message has been read, when the rest found no room. */
  private int partlyRead;

  /** How much of the stream Aeron has taken. */
  private volatile long writtenBytes;

  UdpLink(UdpDriver driver, Subscription subscription, ExclusivePublication publication) {
    this.driver = driver;
    this.subscription = subscription;
    this.publication = publication;
  }

  /** Returns whether datagrams have passed both ways. */
  boolean isConnected() {
    return subscription.isConnected() && publication.isConnected();
  }

  @Override
  protected boolean makeRoom() {
    return flush();
  }

  @Override
  public boolean flush() {
    ByteBuffer bytes = out.unwritten();
    source.wrap(bytes);
    offer(bytes);
    // Sending makes room, and nothing will wake this rank for room that it has made itself.
    do {
      driver.pump();
    } while (offer(bytes));
    if (writtenBytes != out.written()) {
      writtenBytes = out.written();
    }
    out.discardUpTo(out.written()); // Aeron's log keeps what may have to be sent again.
    return !bytes.hasRemaining();
  }

  /** Returns whether the log took any. */
  private boolean offer(ByteBuffer bytes) {
    int before = bytes.position();
    while (bytes.hasRemaining()) {
      int length = Math.min(bytes.remaining(), publication.maxPayloadLength());
      long result = publication.offer(source, bytes.position(), length);
      if (result > 0) {
        bytes.position(bytes.position() + length);
        driver.onUse();
      } else if (result != Publication.ADMIN_ACTION) {
        break;
      }
    }
    return bytes.position() > before;
  }

  @Override
  protected void read() {
    driver.pump();
    if (subscription.controlledPoll(this, Integer.MAX_VALUE) > 0) {
      driver.onUse();
    }
  }

  @Override
  public Action onFragment(DirectBuffer term, int offset, int length, Header header) {
    int bytes = Math.min(length - partlyRead, in.remaining());
    term.getBytes(offset + partlyRead, in, bytes);
    partlyRead += bytes;
    receivedBytes += bytes;
    if (partlyRead < length) {
      return Action.ABORT;
    }
    partlyRead = 0;
    return Action.CONTINUE;
  }

  @Override
  public long writtenBytes() {
    return writtenBytes;
  }

  /** A new socket would not help this link, so it only reads what has come. */
  @Override
  public boolean isStalled(long peersWrittenBytes) {
    read();
    return false;
  }

  @Override
  public String transport() {
    return UdpProvider.NAME;
  }

  @Override
  public void close() {
    driver.close(subscription, publication);
    super.close();
  }
}
