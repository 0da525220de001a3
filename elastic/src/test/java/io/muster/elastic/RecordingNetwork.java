package io.muster.elastic;

import io.muster.transport.LinkMux;
import io.muster.transport.Network;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Encoder;
import java.util.ArrayList;
import java.util.List;

/** A network that delivers nothing, and keeps what one process asks of it. */
final class RecordingNetwork implements Network {
  /** A message, and the number of the process that it is for. */
  record Sent(int to, Encoder message) {
    MessageType type() {
      return Samples.read(message).getEnum(MessageType.class);
    }
  }

  final List<Sent> messages = new ArrayList<>();
  final List<Sent> heartbeats = new ArrayList<>();

  /** The processes that were dialled. */
  final List<Integer> dialled = new ArrayList<>();

  /** The processes that were dialled in place of a connection. */
  final List<Integer> replaced = new ArrayList<>();

  /** How often the node was woken. */
  int signals;

  private final PeerAddress self;

  RecordingNetwork(int process) {
    self = Samples.address(process);
  }

  /** Returns the items of a list, and empties it. */
  static <T> List<T> drain(List<T> items) {
    List<T> copy = List.copyOf(items);
    items.clear();
    return copy;
  }

  @Override
  public PeerAddress self() {
    return self;
  }

  @Override
  public void send(long peer, Encoder message) {
    messages.add(new Sent(Samples.processOf(peer), message));
  }

  @Override
  public void sendHeartbeat(long peer, Encoder heartbeat) {
    heartbeats.add(new Sent(Samples.processOf(peer), heartbeat));
  }

  @Override
  public void connect(PeerAddress peer) {
    dialled.add(Samples.processOf(peer.incarnation()));
  }

  @Override
  public void reconnect(PeerAddress peer) {
    replaced.add(Samples.processOf(peer.incarnation()));
    connect(peer);
  }

  @Override
  public void signal() {
    signals++;
  }

  @Override
  public void watch(Watcher watcher) {
    throw new UnsupportedOperationException();
  }

  @Override
  public Received poll() {
    throw new UnsupportedOperationException();
  }

  @Override
  public LinkMux mux(PeerAddress peer) {
    throw new UnsupportedOperationException();
  }

  @Override
  public void openLink(PeerAddress peer) {
    throw new UnsupportedOperationException();
  }

  @Override
  public boolean isOpening(PeerAddress peer) {
    throw new UnsupportedOperationException();
  }

  @Override
  public void closeLink(PeerAddress peer) {
    throw new UnsupportedOperationException();
  }
}
