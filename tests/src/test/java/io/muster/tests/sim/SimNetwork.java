package io.muster.tests.sim;

import io.muster.core.memory.SharedHeap;
import io.muster.elastic.MessageType;
import io.muster.transport.LinkMux;
import io.muster.transport.Network;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.Set;

/**
 * One process's control connections and links. Like TCP, a connection keeps order until it is
 * reset.
 */
final class SimNetwork implements Network {
  /** One end of a connection. */
  private static final class Endpoint {
    final SimProcess peer;
    Endpoint other;
    long lastArrivalNs;

    /** Whether all that is sent from here vanishes, and nobody is told. */
    boolean losesAll;

    Endpoint(SimProcess peer) {
      this.peer = peer;
    }
  }

  final SimPages pages;

  // What this process has sent and been sent.
  long frames;
  long controlMessages;
  long heartbeats;

  int openLinks;

  private final World world;
  private final SimProcess owner;
  private final PeerAddress self;
  private final Map<Long, Endpoint> connections = new LinkedHashMap<>();
  private final Set<Long> dialling = new HashSet<>();
  private final Map<SimProcess, SimLink> links = new LinkedHashMap<>();
  private final Map<SimProcess, SimStream> streams = new LinkedHashMap<>();
  private final Map<Long, LinkMux> muxes = new HashMap<>();

  // The peers whose links this end has asked for, and has closed.
  private final Set<SimProcess> requested = new HashSet<>();
  private final Set<SimProcess> closed = new HashSet<>();

  private final Queue<Received> inbox = new ArrayDeque<>();
  private Watcher watcher;

  SimNetwork(World world, SimProcess owner) {
    this.world = world;
    pages = new SimPages(world);
    this.owner = owner;
    self = PeerAddress.inMemory(world.random.nextLong(), owner.host / world.ranksPerHost);
  }

  long allMessages() {
    return frames + controlMessages + heartbeats;
  }

  void resetCounts() {
    frames = 0;
    controlMessages = 0;
    heartbeats = 0;
  }

  @Override
  public PeerAddress self() {
    return self;
  }

  @Override
  public void watch(Watcher watcher) {
    this.watcher = watcher;
    tickLater();
  }

  private void tickLater() {
    owner.at(
        world.nowNs + watcher.intervalNs(),
        () -> {
          watcher.tick(world.nowNs);
          tickLater();
        });
  }

  @Override
  public void connect(PeerAddress address) {
    long id = address.incarnation();
    if (!connections.containsKey(id) && dialling.add(id)) {
      reconnect(address);
    }
  }

  @Override
  public void reconnect(PeerAddress address) {
    SimProcess peer = world.processes.get(address.incarnation());
    Endpoint near = new Endpoint(peer);
    near.other = new Endpoint(owner);
    near.other.other = near;
    near.lastArrivalNs = world.arrivalNs(owner, peer, 0);
    world.at(near.lastArrivalNs, () -> peer.network.onDialled(near.other));
  }

  /** A host refuses by itself. A process that is paused answers when it runs again, or dies. */
  private void onDialled(Endpoint end) {
    SimNetwork dialler = end.peer.network;
    if (owner.isPaused()) {
      world.at(world.nowNs + 5 * World.MS, () -> onDialled(end));
    } else if (owner.isAlive()) {
      post(
          end,
          () -> {
            dialler.dialling.remove(self.incarnation());
            dialler.onOpen(end.other);
          });
      onOpen(end);
    } else if (!owner.hostIsDown) {
      post(
          end,
          () -> {
            dialler.dialling.remove(self.incarnation());
            dialler.watcher.onRefused(self.incarnation(), world.nowNs);
          });
    }
  }

  private void onOpen(Endpoint end) {
    connections.put(end.peer.id(), end);
    watcher.onConnected(end.peer.id(), world.nowNs);
    if (!end.peer.isAlive() && !end.peer.hostIsDown) {
      end.peer.network.post(end.other, () -> onClosed(end));
    }
  }

  private void post(Endpoint end, Runnable delivery) {
    end.lastArrivalNs = world.arrivalNs(owner, end.peer, end.lastArrivalNs);
    if (!end.losesAll) {
      end.peer.at(end.lastArrivalNs, delivery);
    }
  }

  private void onClosed(Endpoint end) {
    if (connections.remove(end.peer.id(), end)) {
      watcher.onDisconnected(end.peer.id(), world.nowNs);
    }
  }

  /** Breaks every control connection, and loses what was on its way here. */
  private void closeAll() {
    world.processes.values().forEach(this::resetControl);
  }

  private void resetControl(SimProcess peer) {
    Endpoint near = connections.get(peer.id());
    Endpoint far = peer.network.connections.get(self.incarnation());
    if (far != null) {
      post(far.other, () -> peer.network.onClosed(far));
    }
    if (near != null && owner.isAlive()) {
      onClosed(near);
    }
  }

  /** Resets one, some or all of this process's control connections, data connections or both. */
  void reset() {
    world.checker.count("resets");
    int kinds = 1 + world.random.nextInt(3);
    int odds = world.oneIn(2) ? 1 : 1 + world.random.nextInt(world.processes.size());
    for (SimProcess peer : world.processes.values()) {
      boolean hit = world.oneIn(odds);
      if (hit && (kinds & 1) != 0) {
        resetControl(peer);
      }
      if (hit && (kinds & 2) != 0 && streams.containsKey(peer)) {
        streams.get(peer).reset();
      }
    }
  }

  /**
   * Makes some control connections lose all that is sent on them, as when a NAT table forgets them.
   */
  void forgetConnections() {
    for (Endpoint end : connections.values()) {
      if (world.oneIn(2)) {
        world.checker.count("connections forgotten");
        end.losesAll = true;
        end.other.losesAll = true;
      }
    }
  }

  /** Makes this end alone find that no connection brings a peer's data. */
  void giveUpLinkFrom(SimProcess peer) {
    world.checker.count("links given up");
    mux(peer.network.self()).setStalledNs(World.FAILURE_TIMEOUT_NS);
    owner.wake();
  }

  void onExit() {
    closeAll();
    streams.values().forEach(SimStream::onExit);
  }

  void free() {
    streams.values().forEach(stream -> stream.link.close());
  }

  void onCrash() {
    links.keySet().forEach(peer -> peer.network.linkTo(owner).loseSome());
  }

  @Override
  public void sendHeartbeat(long peer, Encoder heartbeat) {
    Endpoint end = connections.get(peer);
    if (end != null && owner.isAlive()) {
      heartbeats++;
      end.peer.network.heartbeats++;
      Decoder bytes = new Decoder(heartbeat.toByteArray());
      post(end, () -> end.peer.network.watcher.onHeartbeat(self.incarnation(), bytes, world.nowNs));
    }
  }

  @Override
  public void send(long peer, Encoder message) {
    byte[] bytes = message.toByteArray();
    if (owner.isAlive()) {
      world.checker.onControlMessage(bytes);
      world.onMessage.accept(bytes);
    }
    Endpoint end = connections.get(peer);
    int start = Checker.typeIndex(bytes);
    boolean isVote =
        bytes[start] <= MessageType.DECISION.ordinal()
            || bytes[start] == MessageType.WELCOME.ordinal();
    if (end != null && owner.maySend(isVote)) {
      controlMessages++;
      end.peer.network.controlMessages++;
      if (isVote
          && world.stallsVotes
          && world.oneIn(8)) { // Long enough for another proposer to step in.
        end.lastArrivalNs =
            Math.max(
                end.lastArrivalNs,
                world.nowNs + world.random.nextLong(World.FAILURE_TIMEOUT_NS * 3 / 4));
      }
      if (world.trace != null) {
        world.log(
            owner,
            "-> "
                + end.peer
                + " "
                + MessageType.values()[bytes[start]]
                + " "
                + HexFormat.of()
                    .formatHex(bytes, 1, bytes[start] == 0 ? start + 14 : Math.max(1, start)));
      }
      post(
          end,
          () -> {
            if (end.peer.network.connections.containsKey(self.incarnation())) {
              if (world.addsTruncatedMessages) {
                byte[] truncated = Arrays.copyOf(bytes, world.random.nextInt(bytes.length));
                end.peer.network.inbox.add(
                    new Received(self.incarnation(), new Decoder(truncated)));
              }
              end.peer.network.inbox.add(new Received(self.incarnation(), new Decoder(bytes)));
              end.peer.wake();
            }
          });
    }
  }

  @Override
  public void signal() {
    owner.wake();
  }

  @Override
  public Received poll() {
    return inbox.poll();
  }

  SimLink linkTo(SimProcess peer) {
    return links.computeIfAbsent(peer, _ -> new SimLink(world, owner, peer));
  }

  @Override
  public SharedHeap sharedHeap() {
    return world.usesSharedHeaps ? pages.heap : SharedHeap.NONE;
  }

  @Override
  public LinkMux mux(PeerAddress peer) {
    SimProcess other = world.processes.get(peer.incarnation());
    if (world.usesStreams && !streams.containsKey(other)) {
      List<SimStream> ends = SimStream.between(world, owner, other);
      streams.put(other, ends.getFirst());
      other.network.streams.put(owner, ends.getLast());
      if (!other.isAlive() && !other.hostIsDown) {
        ends.getLast().onExit();
      }
    }
    return world.usesStreams
        ? streams.get(other).mux
        : muxes.computeIfAbsent(peer.incarnation(), _ -> new LinkMux(() -> openLater(other)));
  }

  /** A link that a large group first needs opens after a round trip, at the far end first. */
  private void openLater(SimProcess peer) {
    if (requested.add(peer)) {
      peer.at(
          world.arrivalNs(owner, peer, 0),
          () -> {
            peer.network.attach(owner);
            owner.at(world.arrivalNs(peer, owner, 0), () -> attach(peer));
          });
    }
  }

  private void attach(SimProcess peer) {
    LinkMux mux = mux(peer.network.self());
    if (!mux.isOpen() && mux.fault() == null && !closed.contains(peer)) {
      mux.attach(linkTo(peer));
      openLinks++;
      owner.wake();
    }
  }

  @Override
  public void openLink(PeerAddress peer) {
    SimProcess other = world.processes.get(peer.incarnation());
    if (world.usesStreams) {
      mux(peer);
    } else {
      attach(other);
      other.at(world.nowNs, () -> other.network.attach(owner));
    }
  }

  @Override
  public boolean isOpening(PeerAddress peer) {
    return false;
  }

  @Override
  public void closeLink(PeerAddress peer) {
    closed.add(world.processes.get(peer.incarnation()));
    mux(peer).detach();
  }
}
