package io.muster.transport.link;

import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.SocketChannel;
import java.util.concurrent.locks.LockSupport;

/** The few numbers that two ends exchange on a socket while they set up a link. */
public final class SetupExchange {
  private final SocketChannel socket;
  private final Runnable whileWaiting;
  private final ByteBuffer inbox;
  private int taken;

  /**
   * Starts an exchange.
   *
   * @param count how many numbers the peer sends. What follows them stays in the socket.
   * @param whileWaiting is run again and again while this end waits for the peer
   */
  public SetupExchange(SocketChannel socket, int count, Runnable whileWaiting) {
    this.socket = socket;
    this.whileWaiting = whileWaiting;
    inbox = ByteBuffer.allocate(count * Integer.BYTES);
  }

  public void send(int value) throws IOException {
    ByteBuffer bytes = ByteBuffer.allocate(Integer.BYTES).putInt(0, value);
    while (bytes.hasRemaining()) {
      socket.write(bytes);
    }
  }

  /** Returns the peer's next number. */
  public int receive() throws IOException {
    while (inbox.position() < taken + Integer.BYTES) {
      idle();
    }
    taken += Integer.BYTES;
    return inbox.getInt(taken - Integer.BYTES);
  }

  /** Waits a moment, and throws if either end has given up. */
  public void idle() throws IOException {
    whileWaiting.run();
    if (socket.read(inbox) < 0) {
      throw new EOFException("the peer hung up");
    }
    LockSupport.parkNanos(500_000);
  }
}
