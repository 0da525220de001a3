package io.muster.store.cluster;

import io.muster.core.MusterException;
import io.muster.core.internal.Log;
import io.muster.store.index.IndexRequest;
import io.muster.store.index.IndexState;
import io.muster.store.net.Concurrently;
import io.muster.store.net.ConnectionPool;
import io.muster.store.net.ConnectionPools;
import io.muster.store.net.Timeouts;
import io.muster.transport.control.EventLoop;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.io.IOException;
import java.net.ConnectException;
import java.net.InetSocketAddress;
import java.net.UnknownHostException;
import java.security.SecureRandom;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Finds the store that a node belongs to, or founds one, and gives the node a new {@link
 * Incarnation} whenever its index may be stale. Each run announces the node to the addresses that
 * it was given, and to the nodes that it has heard of.
 *
 * <p>A node founds a store only if it knows that none of those addresses has one: an address that
 * is silent may have a store behind a network split. Members keep announcing themselves too, so
 * that a node which is restarted with only its own address is found before it founds a second
 * store.
 */
final class Discovery implements Runnable, AutoCloseable {

  /** How long a node waits to be found before it founds a store, and remembers whom it has met. */
  private static final long MEETING_NS = 3 * Timeouts.HEARTBEAT.toNanos();

  /** How long a store refuses writes after it has last met a second one. */
  private static final long RIVAL_NS = Timeouts.REQUEST.toNanos();

  private final EventLoop loop;
  private final ConnectionPools pools;
  private final InetSocketAddress address;
  private final long host;
  private final List<String> seeds;
  private final long founderRank = new SecureRandom().nextLong();
  private volatile Incarnation incarnation;

  /** Why writes are refused, while a second store is known. */
  private volatile @Nullable String rivalry;

  // The monitor guards the fields below.

  /** The addresses that other nodes have named, until they are found to have no node. */
  private final Set<InetSocketAddress> hints = new HashSet<>();

  /** While this node is no member, the view of the store that it has found. */
  private IndexView found = IndexView.NONE;

  /** When this node last had a reason not to found a store. */
  private long deferredNs = System.nanoTime();

  /** When it last met a member of the store that it has found. */
  private long foundNs;

  private long metRivalNs;
  private long lost;
  private String obstacle = "it has not found or founded a store yet.";

  /** Starts to look. A node with no addresses to look at founds a store at once. */
  Discovery(EventLoop loop, InetSocketAddress address, long host, List<String> seeds) {
    this.loop = loop;
    this.address = address;
    this.host = host;
    this.seeds = seeds;
    pools = new ConnectionPools(loop);
    incarnation = new Incarnation(loop, address, host);
    if (seeds.isEmpty()) {
      foundStore();
    }
  }

  Incarnation incarnation() {
    return incarnation;
  }

  @Nullable String rivalry() {
    return rivalry;
  }

  /** Returns the members that a client should ask, if this node is none. */
  synchronized List<InetSocketAddress> knownMembers() {
    return found.addresses();
  }

  /** Returns why the node is not yet part of a store, or null if it is. */
  synchronized @Nullable String obstacle() {
    IndexMembership membership = incarnation.membership;
    boolean isStandby =
        !found.isNone()
            && !found.hasRoomFor(membership.self())
            && !found.contains(membership.self().id());
    return membership.isCurrent() || isStandby ? null : obstacle;
  }

  private void foundStore() {
    incarnation.replica.found(new SecureRandom().nextLong() | 1, lost);
  }

  private synchronized Announcement own() {
    IndexMembership membership = incarnation.membership;
    IndexView view = membership.isEnded() ? IndexView.NONE : membership.view();
    return new Announcement(
        membership.self(),
        view.isNone() ? found : view,
        membership.isCurrent(),
        incarnation.replica.isWritten(),
        lost,
        founderRank);
  }

  @Override
  public void run() {
    if (incarnation.membership.isEnded()) {
      reincarnate();
    }
    long startNs = System.nanoTime();
    List<String> silent =
        Concurrently.map(targets(), this::announceTo).stream().flatMap(Optional::stream).toList();
    endRound(startNs, silent);
  }

  private void reincarnate() {
    Incarnation old = incarnation;
    IndexView view = old.membership.view();
    old.close();
    long discarded = old.replica.locked(IndexState::lostWithAll);
    if (!view.isNone() && old.replica.isWritten()) {
      Log.warn(
          "The store's node at %s has been paused or cut off, and others may have gone on without it. It discards its index and joins as a new node."
              .formatted(old.membership.self()));
    }
    synchronized (this) {
      lost = view.isNone() ? lost : discarded;
      hints.addAll(view.addresses());
      found = IndexView.NONE;
      deferredNs = System.nanoTime();
      incarnation = new Incarnation(loop, address, host);
    }
  }

  /** A name that does not resolve has no host, as a pod has none before it is started. */
  private List<InetSocketAddress> targets() {
    Set<InetSocketAddress> targets = new LinkedHashSet<>();
    List<InetSocketAddress> standby = obstacle() == null ? knownMembers() : List.of();
    for (String seed : standby.isEmpty() ? seeds : List.<String>of()) {
      try {
        targets.add(ConnectionPool.resolve(seed));
      } catch (UnknownHostException e) {
        Log.debug("The store's address " + seed + " does not resolve.", e);
      }
    }
    synchronized (this) {
      incarnation.membership.view().addresses().forEach(hints::remove);
      targets.addAll(hints);
    }
    incarnation.membership.view().addresses().forEach(targets::remove);
    targets.remove(address);
    return List.copyOf(targets);
  }

  /** Returns the address if it is silent. */
  private Optional<String> announceTo(InetSocketAddress target) {
    Announcement sent = own();
    Encoder request = Encoder.of(IndexRequest.ANNOUNCE).append(sent.encode());
    try {
      Announcement other =
          Announcement.decode(
              pools.to(target).call(Timeouts.PROBE, connection -> connection.request(request)));
      meet(other, sent);
      if (!other.isMember()) {
        forget(target);
      }
    } catch (ConnectException nobody) {
      forget(target);
    } catch (IOException | MusterException e) {
      return Optional.of(ConnectionPool.format(target) + " (" + e.getMessage() + ")");
    }
    return Optional.empty();
  }

  private synchronized void forget(InetSocketAddress target) {
    hints.remove(target);
  }

  Encoder onAnnouncement(Decoder in) {
    meet(Announcement.decode(in), null);
    return own().encode();
  }

  /**
   * Acts on another node's announcement.
   *
   * @param answered this node's own announcement, if the other is the answer to it
   */
  private synchronized void meet(Announcement other, @Nullable Announcement answered) {
    Announcement own = own();
    incarnation.membership.learn(
        other.view().contains(own.self().id()) ? other.view() : IndexView.NONE);
    if (other.founderRank() == founderRank || incarnation.membership.isEnded()) {
      return;
    }
    if (incarnation.membership.view().isNone()) {
      meetAsNewcomer(own, other);
    } else if (other.isMember()) {
      meetMember(own, other, answered != null && answered.view().equals(own.view()));
    } else if (other.view().store() == own.view().store()) {
      incarnation.viewChanger.onJoinRequest(other.self());
    }
  }

  private void meetAsNewcomer(Announcement own, Announcement other) {
    if (other.isMember() || Announcement.FOUNDERS.compare(other, own) < 0) {
      deferredNs = System.nanoTime();
    }
    hints.addAll(other.view().addresses());
    if (other.isMember() && (found.isNone() || found.store() == other.view().store())) {
      found = other.view().number() >= found.number() ? other.view() : found;
      foundNs = System.nanoTime();
      obstacle =
          "the store at %s does not admit it. See whether that store can reach %s, and all its own nodes."
              .formatted(other.self(), own.self());
    }
  }

  /**
   * Only a fresh announcement, which was made while this node had its present view, shows that
   * there is a second store. Any other may have been held up in the network since before this node
   * joined its sender's.
   */
  private void meetMember(Announcement own, Announcement other, boolean isFresh) {
    IndexView theirs = other.view();
    if (theirs.contains(own.self().id())) {
      return;
    }
    if (theirs.store() == own.view().store() && !(own.current() && other.current())) {
      if (!own.current()) {
        incarnation.membership.learn(theirs);
      }
      return;
    }
    hints.addAll(theirs.addresses());
    if (own.written() && other.written()) {
      if (isFresh) {
        noteRival(own, other);
      }
    } else if (!own.written() && (other.written() || theirs.store() < own.view().store())) {
      incarnation.replica.endIfUnwritten();
    }
  }

  private void noteRival(Announcement own, Announcement other) {
    String text =
        "the nodes at %s and %s have become two separate stores, each with values of its own. Both refuse writes. Export one if you need its values, and restart its nodes."
            .formatted(own.self(), other.self());
    if (rivalry == null) {
      Log.warn("In the tensor store, " + text);
    }
    rivalry = text;
    metRivalNs = System.nanoTime();
  }

  private synchronized void endRound(long startNs, List<String> silent) {
    long nowNs = System.nanoTime();
    rivalry = nowNs - metRivalNs < RIVAL_NS ? rivalry : null;
    if (!incarnation.membership.view().isNone()) {
      found = IndexView.NONE;
      lost = 0;
    } else if (!silent.isEmpty()) {
      obstacle =
          !found.isNone()
              ? obstacle
              : "no answer from %s. A store may be running there, so this node does not start a second one. Start that host, or take it out of the addresses."
                  .formatted(String.join(", ", silent));
    } else if (!found.isNone()) {
      if (startNs - foundNs >= MEETING_NS) {
        incarnation.membership.end(); // That store has gone, and may have left a snapshot here.
      }
    } else if (startNs - deferredNs >= MEETING_NS && !incarnation.membership.isEnded()) {
      foundStore();
    }
  }

  @Override
  public void close() {
    pools.close();
    incarnation.close();
  }
}
