package io.muster.store.cluster;

import io.muster.core.MusterException;
import io.muster.store.index.IndexCommand;
import io.muster.store.index.IndexRequest;
import io.muster.store.index.IndexState;
import io.muster.store.net.ConnectionPool;
import io.muster.store.net.ConnectionServer;
import io.muster.store.net.DataConnection;
import io.muster.store.net.PeriodicTask;
import io.muster.store.net.RetryDeadline;
import io.muster.store.net.Timeouts;
import io.muster.transport.Addresses;
import io.muster.transport.PortRange;
import io.muster.transport.control.EventLoop;
import io.muster.transport.link.Sockets;
import io.muster.transport.wire.Decoder;
import java.io.IOException;
import java.net.InetAddress;
import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;

/**
 * A node's index port, which answers clients and other nodes. {@link IndexRequest} lists what they
 * ask.
 */
public final class IndexServer implements AutoCloseable {
  private final SessionTracker sessions = new SessionTracker();

  /** Is completed once the port is open, because it needs the port's number. */
  private final CompletableFuture<Discovery> discovery = new CompletableFuture<>();

  private final ConnectionServer server;
  private final List<PeriodicTask> tasks;

  /**
   * Opens the port, and starts to look for a store.
   *
   * @param port zero picks a free one
   * @param seeds the addresses of other nodes. With none, it founds a store at once
   */
  public IndexServer(EventLoop loop, InetAddress address, int port, long host, List<String> seeds) {
    try {
      server = new ConnectionServer(loop, address, PortRange.only(port), this::serve);
    } catch (IOException e) {
      throw new MusterException(
          "Cannot listen on %s (%s). Choose a free port, and an address of this host."
              .formatted(Sockets.format(Addresses.literal(address), port), e.getMessage()),
          e);
    }
    discovery.complete(new Discovery(loop, server.address(), host, seeds));
    tasks =
        List.of(
            new PeriodicTask("discovery", Timeouts.HEARTBEAT, discovery.join()),
            new PeriodicTask("sessions", Timeouts.PROBE, this::expireSessions));
  }

  /** Returns the port as {@code host:port}. */
  public String address() {
    return ConnectionPool.format(server.address());
  }

  private Incarnation incarnation() {
    return discovery.join().incarnation();
  }

  public boolean isMember() {
    return !incarnation().membership.view().isNone();
  }

  /** Returns whether this node is the leader, and knows that no other is. */
  public boolean isLeading() {
    return incarnation().membership.viewIfLeading() != null;
  }

  /** Waits until this node has joined a store or founded one. */
  public void awaitStore(Duration timeout) {
    RetryDeadline deadline = new RetryDeadline(timeout.plus(Timeouts.PROBE.multipliedBy(2)));
    for (String obstacle; (obstacle = discovery.join().obstacle()) != null; ) {
      deadline.pauseOrThrow(
          "the store's node at " + address() + " cannot start: " + obstacle, null);
    }
  }

  private void expireSessions() {
    Incarnation current = incarnation();
    current.watches.expire();
    for (long session :
        sessions.expired(isLeading() ? current.replica.locked(IndexState::sessions) : Set.of())) {
      var _ = current.replica.submit(new IndexReplica.Submission(IndexCommand.endSession(session)));
    }
  }

  private void serve(DataConnection connection) throws IOException {
    long session = 0;
    try {
      while (true) {
        Decoder in = connection.receive();
        IndexRequest kind = in.getEnum(IndexRequest.class);
        Incarnation current = incarnation();
        connection.send(
            switch (kind) {
              case COMMAND, WATCH, POLL -> {
                long store = in.getLong();
                long client = in.getLong();
                long named = in.getLong();
                if (named != session) {
                  sessions.onChange(session, named);
                  session = named;
                }
                yield new ClientRequest(current, discovery.join(), store, client)
                    .answer(kind, in)
                    .encode();
              }
              case ANNOUNCE -> discovery.join().onAnnouncement(in);
              case HEARTBEAT -> current.heartbeats.answer(in);
              case ACCEPT -> current.viewChanger.onAccept(in);
              case APPEND -> current.replica.onAppend(in);
              case SNAPSHOT -> current.replica.onSnapshot(in, connection);
            });
      }
    } finally {
      sessions.onChange(session, 0);
    }
  }

  /** Closes the port. To the other members that is a crash, and they go on at once. */
  @Override
  public void close() {
    tasks.forEach(PeriodicTask::stop);
    incarnation().membership.end();
    server.close();
    discovery.join().close();
    tasks.forEach(PeriodicTask::close);
    incarnation().close(); // The last run of the discovery may have made a new one.
  }
}
