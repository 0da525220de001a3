package io.muster.store.data;

import io.muster.store.index.NodeInfo;
import io.muster.store.index.ReplicaRef;
import io.muster.transport.control.EventLoop;
import io.muster.transport.link.SharedMemory;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.net.ConnectException;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashSet;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/** This process's connections to one node, and its mapping of that node's pool. Thread-safe. */
public final class NodeLink implements AutoCloseable {
  private static final int MAX_IDLE_PIPES = 16;

  private interface Talk<T> {
    T on(Pipe pipe) throws IOException;
  }

  private final NodeInfo card;
  private final EventLoop loop;
  private final Duration patience;
  private final @Nullable Mapping mapping;
  private final Set<Pipe> all = new HashSet<>();
  private final Deque<Pipe> idle = new ArrayDeque<>();
  private final Set<Dial> dials = ConcurrentHashMap.newKeySet();
  private boolean closed;

  /** Creates a link that connects when it is first used. It maps the pool if it may and can. */
  public NodeLink(NodeInfo card, EventLoop loop, Duration patience, boolean mayMap) {
    this.card = card;
    this.loop = loop;
    this.patience = patience;
    mapping = mayMap && !card.folder().isEmpty() ? map(card) : null;
  }

  private static @Nullable Mapping map(NodeInfo card) {
    try {
      return new Mapping(SharedMemory.folder(card.folder()).resolve(Mapping.FILE), card.capacity());
    } catch (IOException e) {
      return null; // It has just gone, or its socket will do.
    }
  }

  public NodeInfo card() {
    return card;
  }

  public boolean isMapped() {
    return mapping != null;
  }

  private Pipe borrow() throws IOException {
    Dial dial = new Dial();
    synchronized (this) {
      if (closed) {
        throw new IOException("it has left the store");
      }
      if (!idle.isEmpty()) {
        return idle.pop();
      }
      dials.add(dial);
    }
    Pipe pipe;
    try {
      pipe = dial.open(loop, card, patience);
    } finally {
      dials.remove(dial);
    }
    synchronized (this) {
      if (closed) {
        pipe.close();
        throw new IOException("it has left the store");
      }
      all.add(pipe);
    }
    var _ = use(pipe, this::greet);
    return pipe;
  }

  private long greet(Pipe pipe) throws IOException {
    Decoder answer = pipe.ask(Encoder.of(Request.HELLO));
    if (answer.getLong() != card.id()) {
      throw new ConnectException("another node has its port");
    }
    return answer.getLong();
  }

  /** Has an exchange, and gives up the pipe if that breaks off. */
  private <T> T use(Pipe pipe, Talk<T> talk) throws IOException {
    try {
      return talk.on(pipe);
    } catch (IOException | RuntimeException | Error e) {
      discard(pipe);
      throw e;
    }
  }

  private <T> T call(Talk<T> talk) throws IOException {
    Pipe pipe = borrow();
    T result = use(pipe, talk);
    giveBack(pipe);
    return result;
  }

  private synchronized void giveBack(Pipe pipe) {
    if (closed || idle.size() == MAX_IDLE_PIPES) {
      discard(pipe);
    } else {
      idle.push(pipe);
    }
  }

  private synchronized void discard(Pipe pipe) {
    all.remove(pipe);
    pipe.close();
  }

  /** Returns the bytes that the node has in use. Throws {@link ConnectException} if it is dead. */
  public long hello() throws IOException {
    return call(this::greet);
  }

  /** Fills the target from a copy. Returns false, having spoilt it, if the copy is gone. */
  public boolean read(ReplicaRef copy, long offset, MemorySegment target) throws IOException {
    if (mapping != null) {
      return mapping.read(copy, offset, target);
    }
    return call(
        pipe -> {
          if (!pipe.ask(
                  Encoder.of(Request.READ)
                      .putLong(copy.stamp())
                      .putLong(offset)
                      .putLong(target.byteSize()))
              .getBoolean()) {
            return false;
          }
          pipe.read(target);
          return pipe.receive().getBoolean();
        });
  }

  /** Has the node free a copy that the index no longer names, once this much time has passed. */
  public void drop(ReplicaRef copy, long afterUs) throws IOException {
    var _ = call(pipe -> pipe.ask(Encoder.of(Request.DROP).putLong(copy.stamp()).putLong(afterUs)));
  }

  /** Writes a copy that the index has yet to name, or returns null if the node has no room. */
  public @Nullable Reservation write(String key, Payload value, long usedUs, boolean mayEvict)
      throws IOException {
    Pipe pipe = borrow();
    Encoder request =
        Encoder.of(Request.RESERVE)
            .putString(key)
            .putLong(value.size())
            .putLong(usedUs)
            .putBoolean(mayEvict);
    Decoder answer = use(pipe, _ -> pipe.ask(request));
    if (!answer.getBoolean()) {
      giveBack(pipe);
      return null;
    }
    return use(pipe, _ -> fill(new Reservation(pipe, ReplicaRef.decode(answer)), value));
  }

  private Reservation fill(Reservation reservation, Payload value) throws IOException {
    if (mapping != null) {
      mapping.write(reservation.copy, value);
    } else {
      reservation.pipe.send(Encoder.of(Request.FILL));
      reservation.pipe.write(value);
      reservation.pipe.receive();
    }
    return reservation;
  }

  /**
   * A block that the node leaves alone for as long as its pipe is open, however slow the writer.
   */
  public final class Reservation {
    private final Pipe pipe;
    private final ReplicaRef copy;

    private Reservation(Pipe pipe, ReplicaRef copy) {
      this.pipe = pipe;
      this.copy = copy;
    }

    public ReplicaRef copy() {
      return copy;
    }

    /** Says whether the index names the copy. Returns whether the node is there, and keeps it. */
    public boolean release(boolean named) {
      try {
        boolean kept =
            use(pipe, _ -> pipe.ask(Encoder.of(Request.RELEASE).putBoolean(named)).getBoolean());
        giveBack(pipe);
        return kept;
      } catch (IOException e) {
        return false;
      }
    }

    /** Leaves it to the node to find out. */
    public void abandon() {
      discard(pipe);
    }
  }

  /**
   * Ends all calls. The mapping goes first, as the node may reuse a block once its pipe is closed.
   */
  @Override
  public synchronized void close() {
    if (mapping != null && !closed) {
      mapping.close();
    }
    closed = true;
    dials.forEach(Dial::cancel);
    all.forEach(Pipe::close);
    idle.clear();
  }
}
