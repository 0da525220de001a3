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
  private final Subscription in;
  private final ExclusivePublication out;
  private final UnsafeBuffer source = new UnsafeBuffer();
  private ByteBuffer target = ByteBuffer.allocate(0);

  /** How much of the next message has been read, when the rest found no room. */
  private int partlyRead;

  UdpLink(UdpDriver driver, Subscription in, ExclusivePublication out) {
    this.driver = driver;
    this.in = in;
    this.out = out;
  }

  /** Returns whether datagrams have passed both ways. */
  boolean isConnected() {
    return in.isConnected() && out.isConnected();
  }

  @Override
  protected void write(ByteBuffer bytes) {
    source.wrap(bytes);
    offer(bytes);
    // Sending makes room, and nothing will wake this rank for room that it has made itself.
    do {
      driver.pump();
    } while (offer(bytes));
  }

  /** Returns whether the log took any. */
  private boolean offer(ByteBuffer bytes) {
    int before = bytes.position();
    while (bytes.hasRemaining()) {
      int length = Math.min(bytes.remaining(), out.maxPayloadLength());
      long result = out.offer(source, bytes.position(), length);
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
  protected void read(ByteBuffer room) {
    target = room;
    driver.pump();
    if (in.controlledPoll(this, Integer.MAX_VALUE) > 0) {
      driver.onUse();
    }
  }

  @Override
  public Action onFragment(DirectBuffer term, int offset, int length, Header header) {
    int bytes = Math.min(length - partlyRead, target.remaining());
    term.getBytes(offset + partlyRead, target, bytes);
    partlyRead += bytes;
    if (partlyRead < length) {
      return Action.ABORT;
    }
    partlyRead = 0;
    return Action.CONTINUE;
  }

  @Override
  public String transport() {
    return UdpProvider.NAME;
  }

  @Override
  public void close() {
    driver.close(in, out);
  }
}
