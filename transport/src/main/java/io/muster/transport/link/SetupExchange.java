package io.muster.transport.link;

import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.concurrent.locks.LockSupport;
import org.jspecify.annotations.Nullable;

/** The few numbers that two ends exchange on a socket while they set up a link. */
public final class SetupExchange {
  /** The socket has broken. That says nothing of whether another attempt would succeed. */
  public static final class BrokenSocket extends IOException {
    BrokenSocket(@Nullable String reason) {
      super(reason == null ? "its socket was closed" : reason);
    }
  }

  /** How long an end that has begun to wait sleeps between looks at the socket. */
  private static final long PAUSE_NS = 500_000;

  /**
   * The pauses grow to this, so that many slow exchanges do not take the processors from each
   * other.
   */
  private static final long MAX_PAUSE_NS = 50_000_000;

  private final ProvenSocket socket;
  private final Runnable whileWaiting;
  private final ByteBuffer inbox;
  private int taken;
  private long waitedNs;

  /**
   * Starts an exchange.
   *
   * @param count how many numbers the peer sends. What follows them stays in the socket.
   * @param whileWaiting is run again and again while this end waits for the peer
   */
  public SetupExchange(ProvenSocket socket, int count, Runnable whileWaiting) {
    this.socket = socket;
    this.whileWaiting = whileWaiting;
    inbox = ByteBuffer.allocate(count * Integer.BYTES);
  }

  public void send(int value) throws IOException {
    ByteBuffer bytes = ByteBuffer.allocate(Integer.BYTES).putInt(0, value);
    try {
      while (bytes.hasRemaining()) {
        socket.stream().write(bytes);
      }
    } catch (IOException e) {
      throw new BrokenSocket(e.getMessage());
    }
  }

  /** Returns the peer's next number. */
  public int receive() throws IOException {
    while (inbox.position() < taken + Integer.BYTES && read() < taken + Integer.BYTES) {
      pause();
    }
    waitedNs = 0;
    taken += Integer.BYTES;
    return inbox.getInt(taken - Integer.BYTES);
  }

  /** Waits a moment, and throws if either end has given up. */
  public void idle() throws IOException {
    read();
    pause();
  }

  /**
   * Returns the sum of the pauses since the last number came. Unlike a clock, that stops while this
   * rank is paused.
   */
  public long waitedNs() {
    return waitedNs;
  }

  /** Reads what has come, and returns how many bytes that makes in all. */
  private int read() throws BrokenSocket {
    try {
      if (socket.stream().read(inbox) < 0) {
        throw new EOFException("the peer hung up");
      }
      return inbox.position();
    } catch (IOException e) {
      throw new BrokenSocket(e.getMessage());
    }
  }

  private void pause() {
    whileWaiting.run();
    long pauseNs = Math.clamp(waitedNs / 8, PAUSE_NS, MAX_PAUSE_NS);
    LockSupport.parkNanos(pauseNs);
    waitedNs += pauseNs;
  }
}
