package io.muster.group.telemetry;

import static java.util.Objects.requireNonNull;

import io.muster.core.RendezvousException;
import io.muster.core.internal.Durations;
import io.muster.core.internal.Threads;
import io.muster.elastic.Candidate;
import io.muster.elastic.MessageType;
import io.muster.elastic.rendezvous.Registration;
import io.muster.elastic.rendezvous.Rendezvous;
import io.muster.group.diagnostics.RankStatus;
import io.muster.transport.BindOptions;
import io.muster.transport.ListenAddress;
import io.muster.transport.Network;
import io.muster.transport.PeerAddress;
import io.muster.transport.PortRange;
import io.muster.transport.control.EventLoop;
import io.muster.transport.live.LinkPolicy;
import io.muster.transport.live.LiveNetwork;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import io.muster.transport.wire.Secret;
import io.muster.transport.wire.WireException;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URI;
import java.time.Duration;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Asks every member of a running job for its {@link RankStatus}. It finds them as a joiner would,
 * but never asks to join, so the job does not change.
 */
public final class StatusClient implements Rendezvous.Listener, Network.Watcher {
  private final EventLoop loop;
  private final URI uri;
  private final Semaphore events = new Semaphore(0);
  private final Set<Long> asked = ConcurrentHashMap.newKeySet();
  private final Set<Long> settled = ConcurrentHashMap.newKeySet();
  private final Map<Long, RankStatus> answers = new HashMap<>();

  private volatile @Nullable LiveNetwork network;
  private volatile @Nullable RendezvousException failure;

  private StatusClient(URI uri, Secret secret) {
    this.uri = uri;
    loop = new EventLoop(secret);
  }

  /**
   * Returns the answers that come in time.
   *
   * @throws RendezvousException if there are none
   */
  public static List<RankStatus> ask(URI uri, Secret secret, Duration timeout) {
    StatusClient client = new StatusClient(uri, secret);
    try (Rendezvous rendezvous =
        new Rendezvous(
            client.loop,
            uri,
            Candidate.ANY_RANK,
            0,
            Registration.Role.JOINER,
            BindOptions.DEFAULT,
            client)) {
      rendezvous.start(Durations.FOREVER_NS);
      return client.collect(System.nanoTime() + Durations.toNanos(timeout));
    } finally {
      LiveNetwork network = client.network;
      if (network != null) {
        network.poller().close();
      }
      client.loop.close();
    }
  }

  private List<RankStatus> collect(long deadlineNs) {
    while (failure == null
        && (asked.isEmpty() || !settled.containsAll(asked))
        && Threads.uninterruptibly(
            () -> events.tryAcquire(deadlineNs - System.nanoTime(), TimeUnit.NANOSECONDS))) {
      LiveNetwork open = network;
      for (Network.Received received; open != null && (received = open.poll()) != null; ) {
        if (received.message().getEnum(MessageType.class) == MessageType.STATUS_REPLY) {
          RankStatus status = RankStatus.decode(received.message());
          answers.put(received.peer(), status);
          settled.add(received.peer());
          askAll(status.membership().members().values());
        }
      }
    }
    if (answers.isEmpty()) {
      RendezvousException refusal = failure;
      throw refusal != null
          ? refusal
          : new RendezvousException(
              asked.isEmpty()
                  ? "Nothing answers at "
                      + uri
                      + ". Give the --rendezvous that the job was started with, and its"
                      + " MUSTER_SECRET."
                  : "None of the job's "
                      + asked.size()
                      + " ranks answers. They may be stopped, or behind a firewall.");
    }
    return List.copyOf(answers.values());
  }

  private void askAll(Collection<PeerAddress> members) {
    List<PeerAddress> fresh =
        members.stream().filter(member -> asked.add(member.incarnation())).toList();
    fresh.forEach(requireNonNull(network)::connect);
  }

  @Override
  public PeerAddress listen(ListenAddress listenAddress) {
    LiveNetwork open = network;
    if (open == null) {
      try {
        open = new LiveNetwork(loop, listenAddress, PortRange.ANY, LinkPolicy.TCP);
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
      open.watch(this);
      open.poller().onEvent(events::release);
      network = open;
    }
    return open.self();
  }

  @Override
  public void onDirectory(List<PeerAddress> members) {
    askAll(members);
  }

  @Override
  public void onNoGroup(String remark) {
    onFailure(new RendezvousException("No group is running at " + uri + " yet." + remark));
  }

  @Override
  public void onFailure(RendezvousException cause) {
    failure = cause;
    events.release();
  }

  @Override
  public void onFounded(List<PeerAddress> founders) {
    throw new WireException("a group founded with a process that only asked");
  }

  @Override
  public void onConnected(long peer, long nowNs) {
    requireNonNull(network).send(peer, Encoder.of(MessageType.STATUS_REQUEST));
  }

  @Override
  public void onRefused(long peer, long nowNs) {
    settled.add(peer);
    events.release();
  }

  // Without an answer to their heartbeats, the members never take this process for a candidate.

  @Override
  public long intervalNs() {
    return TimeUnit.HOURS.toNanos(1);
  }

  @Override
  public void tick(long nowNs) {}

  @Override
  public void onDisconnected(long peer, long nowNs) {}

  @Override
  public void onHeartbeat(long peer, Decoder heartbeat, long nowNs) {}
}
