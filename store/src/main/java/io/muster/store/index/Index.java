package io.muster.store.index;

import io.muster.core.MusterException;
import io.muster.core.internal.Log;
import io.muster.store.net.Timeouts;
import io.muster.transport.control.EventLoop;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.net.InetAddress;
import java.security.SecureRandom;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A client of the index. Thread-safe. A call that the index does not answer within the timeout
 * throws {@link io.muster.core.OperationTimeoutException}.
 */
public final class Index implements AutoCloseable {
  /** The lease of a look-up that does not even count as a use. */
  public static final long NO_USE = IndexState.NO_USE;

  /** The most keys to give one call, so that it holds up other clients only briefly. */
  public static final int PAGE = CopyTable.PAGE;

  /**
   * The latest version of a name.
   *
   * @param number zero if there is none
   * @param readOnly whether the index is read-only, so that nothing can be held, nor needs to be
   */
  public record Latest(long number, boolean readOnly) {}

  private final LeaderLink link;
  private final TicketIssuer tickets;

  /** The id under which the leader keeps this client's watches. */
  private final long client;

  private final Duration timeout;

  /** Creates a client of the store at these addresses. It connects when it is first used. */
  public Index(EventLoop loop, List<String> addresses, Duration timeout) {
    this(
        new LeaderLink(loop, addresses),
        new TicketIssuer(),
        new SecureRandom().nextLong(),
        timeout);
  }

  private Index(LeaderLink link, TicketIssuer tickets, long client, Duration timeout) {
    this.link = link;
    this.tickets = tickets;
    this.client = client;
    this.timeout = timeout;
  }

  /** Returns this client with the timeout of a single attempt, for work that is repeated anyway. */
  public Index impatient() {
    return new Index(link, tickets, client, Timeouts.REQUEST);
  }

  /**
   * One call that has a ticket. Closing it cancels the ticket, unless a command has used that up.
   */
  public final class Call implements AutoCloseable {
    private final Ticket ticket;
    private boolean needsCancel = true;

    private Call(Ticket ticket) {
      this.ticket = ticket;
    }

    public Ticket ticket() {
      return ticket;
    }

    /**
     * Sends the call's one command. Returns null if that had no effect because the session has
     * ended, as it does when this process is paused and loses its connections.
     */
    private @Nullable Decoder send(CommandType type, Encoder arguments) {
      LeaderLink.Result result = exchange(type, ticket, arguments);
      Decoder answer = new Decoder(result.reply().body());
      boolean wasOpen = answer.getBoolean();
      needsCancel = wasOpen && type == CommandType.HOLD;
      if (wasOpen) {
        return answer;
      }
      tickets.onSessionEnded(ticket.session());
      if (result.wasInDoubt() && type.access == CommandType.Access.WRITE) {
        throw new MusterException(
            "This process lost contact with the store in the middle of a change, and for so long"
                + " that the store has forgotten whether it made it. Read the key to find out, or"
                + " repeat the call.");
      }
      return null;
    }

    /** Returns whether each value was stored, or null if all must be written again. */
    public @Nullable List<Boolean> put(List<Entry> entries, boolean replace) {
      Decoder answer =
          send(CommandType.PUT, new Encoder().putList(entries, Entry::encode).putBoolean(replace));
      List<Boolean> stored =
          answer == null ? List.of() : answer.getList(Entry.MAX_BATCH, Decoder::getBoolean);
      return stored.size() == entries.size() ? stored : null;
    }

    /**
     * Returns the new version's number, which is at least that of {@code least}, or null if the
     * tensors must be written again.
     */
    public @Nullable Long publish(VersionId least, List<Entry> tensors) {
      Encoder arguments = new Encoder();
      least.encode(arguments);
      Decoder answer = send(CommandType.PUBLISH, arguments.putList(tensors, Entry::encode));
      long number = answer == null ? 0 : answer.getLong();
      return number == 0 ? null : number;
    }

    /**
     * Holds a name's latest version until this call is closed. Returns its number, or zero if
     * nothing is held.
     */
    public long hold(String name) {
      Decoder answer = send(CommandType.HOLD, new Encoder().putString(name));
      return answer == null ? 0 : answer.getLong();
    }

    /** Takes each value's old and new copies. Returns false if they must be written again. */
    public boolean addCopies(List<List<ReplicaRef>> lists) {
      Encoder arguments =
          new Encoder().putList(lists, (list, out) -> out.putList(list, ReplicaRef::encode));
      Decoder answer = send(CommandType.ADD_COPIES, arguments);
      return answer != null && answer.getBoolean();
    }

    /** Closes the ticket at once, which also finds out whether the session has ended. */
    public void abort() {
      var _ = send(CommandType.FLUSH, new Encoder());
    }

    @Override
    public void close() {
      tickets.retire(ticket, needsCancel);
    }
  }

  public Call begin() {
    Ticket ticket;
    while ((ticket = tickets.issue()) == null) {
      tickets.adopt(ask(CommandType.OPEN_SESSION, new Encoder()).getLong());
    }
    return new Call(ticket);
  }

  private LeaderLink.Result exchange(CommandType type, @Nullable Ticket ticket, Encoder arguments) {
    List<Ticket> cancelled = tickets.cancelled();
    LeaderLink.Result result =
        link.call(
            IndexRequest.COMMAND,
            header().putBytes(IndexCommand.encode(type, cancelled, ticket, arguments)),
            timeout,
            type.access == CommandType.Access.WRITE);
    if (!cancelled.isEmpty() && result.reply().status() == IndexReply.Status.ANSWERED) {
      tickets.onCancelled(cancelled);
    }
    return result;
  }

  private Encoder header() {
    return new Encoder().putLong(client).putLong(tickets.session());
  }

  private static Decoder answerOf(IndexReply reply) {
    Decoder answer = new Decoder(reply.body());
    var _ = answer.getBoolean(); // True for every command without a ticket.
    return answer;
  }

  /** Sends a command that does no harm if it is repeated. */
  private Decoder ask(CommandType type, Encoder arguments) {
    return answerOf(exchange(type, null, arguments).reply());
  }

  /** Sends a command that must take effect once. */
  private Decoder change(CommandType type, Encoder arguments) {
    while (true) {
      try (Call call = begin()) {
        Decoder answer = call.send(type, arguments);
        if (answer != null) {
          return answer;
        }
      }
    }
  }

  private static Encoder keysOf(List<String> keys) {
    return new Encoder().putList(keys, (key, out) -> out.putString(key));
  }

  // Keys

  /** Returns each key's entry or null, and takes a lease on each value. */
  public List<@Nullable Entry> lookUp(List<String> keys, long leaseUs) {
    List<@Nullable Entry> entries = new ArrayList<>();
    for (int from = 0; from < keys.size(); from += PAGE) {
      List<String> page = keys.subList(from, Math.min(from + PAGE, keys.size()));
      Decoder answer = ask(CommandType.LOOK_UP, keysOf(page).putLong(leaseUs));
      page.forEach(_ -> entries.add(answer.getBoolean() ? Entry.decode(answer) : null));
    }
    return entries;
  }

  public @Nullable Entry lookUp(String key, long leaseUs) {
    return lookUp(List.of(key), leaseUs).getFirst();
  }

  /** Returns the next page of the entries with a prefix, in the order of their keys. */
  public List<Entry> list(String prefix, String after) {
    return Entry.decodeAll(
        ask(CommandType.LIST_KEYS, new Encoder().putString(prefix).putString(after)));
  }

  public IndexCounts counts() {
    return IndexCounts.decode(ask(CommandType.COUNT, new Encoder()));
  }

  /** Removes values. A leased value is removed only by force. */
  public List<RemoveResult> remove(List<String> keys, boolean force) {
    List<RemoveResult> results = new ArrayList<>();
    for (int from = 0; from < keys.size(); from += PAGE) {
      Encoder page = keysOf(keys.subList(from, Math.min(from + PAGE, keys.size())));
      results.addAll(
          change(CommandType.REMOVE, page.putBoolean(force))
              .getList(in -> in.getEnum(RemoveResult.class)));
    }
    return results;
  }

  /** Sets whether a value is exempt from eviction. Returns whether the key has a value. */
  public boolean pin(String key, boolean pinned) {
    return change(CommandType.PIN, new Encoder().putString(key).putBoolean(pinned)).getBoolean();
  }

  // Versions

  public Latest latest(String name) {
    IndexReply reply =
        exchange(CommandType.GET_LATEST, null, new Encoder().putString(name)).reply();
    return new Latest(answerOf(reply).getLong(), reply.status() == IndexReply.Status.READ_ONLY);
  }

  public VersionContents contentsOf(VersionId id) {
    Encoder arguments = new Encoder();
    id.encode(arguments);
    return VersionContents.decode(ask(CommandType.GET_VERSION, arguments));
  }

  /** Returns the next page of the latest versions, in the order of their names. */
  public List<VersionId> versionsAfter(String name) {
    return ask(CommandType.LIST_VERSIONS, new Encoder().putString(name)).getList(VersionId::decode);
  }

  public boolean unpublish(String name) {
    return change(CommandType.UNPUBLISH, new Encoder().putString(name)).getBoolean();
  }

  // Nodes

  public List<NodeInfo> nodes() {
    return ask(CommandType.LIST_NODES, new Encoder()).getList(Entry.MAX_BATCH, NodeInfo::decode);
  }

  public void register(NodeInfo info) {
    Encoder arguments = new Encoder();
    info.encode(arguments);
    change(CommandType.REGISTER, arguments);
  }

  public void markLeaving(long node) {
    ask(CommandType.MARK_LEAVING, new Encoder().putLong(node));
  }

  /** Removes a node with its copies. Values that have no other are counted as lost. */
  public void unregister(long node) {
    ask(CommandType.UNREGISTER, new Encoder().putLong(node));
  }

  public BlockReport.Answer report(BlockReport report) {
    return BlockReport.Answer.decode(ask(CommandType.REPORT_BLOCKS, report.encode()));
  }

  /** Lists a node's evictable copies. The first page has the cursor zero. */
  public EvictionPage evictable(long node, long cursor, int limit) {
    return EvictionPage.decode(
        ask(CommandType.LIST_EVICTABLE, new Encoder().putLong(node).putLong(cursor).putInt(limit)));
  }

  /** Evicts the values of these copies, or none if one has been pinned or leased meanwhile. */
  public boolean evict(long node, List<Long> stamps) {
    return ask(CommandType.EVICT, new Encoder().putLong(node).putLongs(stamps)).getBoolean();
  }

  /** Lists the values for a node to make copies of. The first page has the cursor zero. */
  public RepairPage underReplicated(long node, long cursor) {
    return RepairPage.decode(
        ask(CommandType.LIST_UNDER_REPLICATED, new Encoder().putLong(node).putLong(cursor)));
  }

  // The session

  /** Has {@link #poll} report the next time that a topic happens. */
  public void watch(Topic topic) {
    Encoder request = header();
    topic.encode(request);
    link.call(IndexRequest.WATCH, request, timeout, false);
  }

  /**
   * Waits a moment for notices, and meanwhile keeps the session alive. Returns null if some may
   * have been lost on the way.
   */
  public @Nullable Notices poll() {
    LeaderLink.Result result = link.call(IndexRequest.POLL, header(), timeout, false);
    return result.wasInDoubt() ? null : Notices.decode(new Decoder(result.reply().body()));
  }

  /** Tries to tell the index of cancelled tickets now. Otherwise the next command does. */
  public void flush() {
    if (!tickets.cancelled().isEmpty()) {
      attemptOnce(CommandType.FLUSH, new Encoder());
    }
  }

  private void attemptOnce(CommandType type, Encoder arguments) {
    try {
      new Index(link, tickets, client, Timeouts.PROBE).ask(type, arguments);
    } catch (MusterException | IllegalStateException e) {
      Log.debug("The store's index did not take " + type, e);
    }
  }

  /** Returns the address from which this process has reached the index. */
  public InetAddress localAddress() {
    return link.localAddress();
  }

  /** Makes calls give up once the store has gone, rather than wait for it to be restarted. */
  public void beginClosing() {
    link.beginClosing();
  }

  /** Ends the session, and then all calls with an {@link IllegalStateException}. */
  @Override
  public void close() {
    beginClosing();
    try (link) {
      if (tickets.session() != 0) {
        attemptOnce(CommandType.END_SESSION, new Encoder().putLong(tickets.session()));
      }
    }
  }
}
