package io.muster.tests.sim;

import io.muster.transport.LinkMux;
import io.muster.transport.link.tcp.TcpLink;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.ByteChannel;
import java.util.ArrayDeque;
import java.util.List;

/**
 * One end of a data link that is the production {@link TcpLink}, on simulated connections. A reset
 * loses the bytes that are on their way, and whichever end notices it dials again.
 */
final class SimStream {
  private record Packet(long arrivalNs, ByteBuffer bytes) {}

  final TcpLink link = new TcpLink(() -> {});
  final LinkMux mux = LinkMux.on(link);
  private final World world;
  private final SimProcess owner;
  private final SimProcess peer;

  /** The latest connection, which the link may not have been given yet. */
  private Socket socket;

  private SimStream other;
  private boolean dialling;

  private SimStream(World world, SimProcess owner, SimProcess peer) {
    this.world = world;
    this.owner = owner;
    this.peer = peer;
  }

  /** Returns the two ends of a new link, that of {@code one} first. */
  static List<SimStream> between(World world, SimProcess one, SimProcess another) {
    List<SimStream> ends =
        List.of(new SimStream(world, one, another), new SimStream(world, another, one));
    ends.get(0).other = ends.get(1);
    ends.get(1).other = ends.get(0);
    ends.getFirst().makeSockets();
    ends.forEach(end -> end.use(end.socket));
    return ends;
  }

  private void makeSockets() {
    socket = new Socket();
    other.socket = other.new Socket();
    socket.far = other.socket;
    other.socket.far = socket;
  }

  private void use(Socket next) {
    link.connect(next, () -> redialIfLatest(next));
    mux.onConnected();
    owner.wake();
  }

  private void redialIfLatest(Socket broken) {
    if (broken != socket || dialling || other.dialling) {
      return;
    }
    dialling = true;
    peer.at(
        world.arrivalNs(owner, peer, 0),
        () -> {
          dialling = false;
          if (owner.isAlive() && mux.isOpen() && other.mux.isOpen()) {
            world.checker.count("links redialled");
            makeSockets();
            Socket own = socket;
            other.use(other.socket);
            owner.at(
                world.arrivalNs(peer, owner, 0),
                () -> {
                  if (own == socket) {
                    use(own);
                  }
                });
          }
        });
  }

  /** Breaks the connection. Each end notices when it next reads or writes. */
  void reset() {
    for (SimStream end : List.of(this, other)) {
      if (!end.socket.incoming.isEmpty()) {
        world.checker.count("resets that lost bytes");
      }
      end.socket.incoming.clear();
      end.socket.endsNs = world.nowNs;
      end.owner.wake();
    }
  }

  /** This end's process has gone. The peer reads what has left it, and then the end. */
  void onExit() {
    other.socket.endsNs =
        Math.min(other.socket.endsNs, world.arrivalNs(owner, peer, socket.lastArrivalNs));
    world.at(other.socket.endsNs, peer::wake);
  }

  private final class Socket implements ByteChannel {
    final ArrayDeque<Packet> incoming = new ArrayDeque<>();
    final int capacity = 1 + world.random.nextInt(6);
    Socket far;
    long lastArrivalNs;
    long endsNs = Long.MAX_VALUE;

    @Override
    public int write(ByteBuffer bytes) throws IOException {
      if (!isOpen()) {
        throw new IOException("Broken pipe");
      }
      if (far.incoming.size() >= capacity) {
        return 0;
      }
      byte[] packet = new byte[Math.min(bytes.remaining(), 40_000 + world.random.nextInt(100_000))];
      bytes.get(packet);
      if (owner.maySend(false)) {
        lastArrivalNs = world.arrivalNs(owner, peer, lastArrivalNs);
        far.incoming.add(new Packet(lastArrivalNs, ByteBuffer.wrap(packet)));
        world.at(lastArrivalNs, peer::wake);
      }
      return packet.length;
    }

    @Override
    public int read(ByteBuffer room) {
      int before = room.position();
      while (room.hasRemaining()
          && !incoming.isEmpty()
          && incoming.peek().arrivalNs <= world.nowNs) {
        ByteBuffer bytes = incoming.peek().bytes;
        int length = Math.min(room.remaining(), bytes.remaining());
        room.put(bytes.slice(bytes.position(), length));
        if (!bytes.position(bytes.position() + length).hasRemaining()) {
          incoming.remove();
          peer.wake();
        }
      }
      if (room.position() > before) {
        owner.wake(); // As a link does that reads just before a sleep.
      }
      return room.position() == before && incoming.isEmpty() && !isOpen()
          ? -1
          : room.position() - before;
    }

    @Override
    public boolean isOpen() {
      return world.nowNs < endsNs;
    }

    @Override
    public void close() {}
  }
}
