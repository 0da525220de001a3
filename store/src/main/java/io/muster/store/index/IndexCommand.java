package io.muster.store.index;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.ObjLongConsumer;
import org.jspecify.annotations.Nullable;

/**
 * A decoded command. All of it is decoded before any of it is applied, so that a malformed one
 * changes nothing.
 *
 * @param cancelled tickets that the sender has given up, which any command may carry
 * @param ticket that of a command which must take effect at most once
 * @param action applies the command, and returns its answer
 */
public record IndexCommand(
    CommandType type,
    List<Ticket> cancelled,
    @Nullable Ticket ticket,
    Function<IndexState, Encoder> action) {

  static byte[] encode(
      CommandType type, List<Ticket> cancelled, @Nullable Ticket ticket, Encoder arguments) {
    Encoder out = Encoder.of(type).putList(cancelled, Ticket::encode).putBoolean(ticket != null);
    if (ticket != null) {
      ticket.encode(out);
    }
    return out.append(arguments).toByteArray();
  }

  public static IndexCommand decode(byte[] bytes) {
    Decoder in = new Decoder(bytes);
    CommandType type = in.getEnum(CommandType.class);
    return new IndexCommand(
        type,
        in.getList(Entry.MAX_BATCH, Ticket::decode),
        in.getBoolean() ? Ticket.decode(in) : null,
        actionOf(type, in));
  }

  /** Returns the command by which the leader ends the session of a client that has gone. */
  public static byte[] endSession(long session) {
    return encode(CommandType.END_SESSION, List.of(), null, new Encoder().putLong(session));
  }

  private static Function<IndexState, Encoder> actionOf(CommandType type, Decoder in) {
    return switch (type) {
      case OPEN_SESSION -> state -> new Encoder().putLong(state.openSession());
      case END_SESSION -> withNumber(in, IndexState::endSession);
      case FLUSH -> _ -> new Encoder();
      case LOOK_UP -> {
        List<String> keys = keys(in);
        long leaseUs = in.getLong();
        yield state -> {
          Encoder answer = new Encoder();
          for (String key : keys) {
            Entry entry = state.lookUp(key, leaseUs);
            answer.putBoolean(entry != null);
            if (entry != null) {
              entry.encode(answer);
            }
          }
          return answer;
        };
      }
      case LIST_KEYS -> {
        String prefix = Entry.decodeKey(in);
        String after = Entry.decodeKey(in);
        yield state -> new Encoder().putList(state.list(prefix, after), Entry::encode);
      }
      case COUNT -> state -> state.counts().encode();
      case PUT -> {
        List<Entry> entries = Entry.decodeAll(in);
        boolean replace = in.getBoolean();
        yield state ->
            new Encoder()
                .putList(state.put(entries, replace), (stored, out) -> out.putBoolean(stored));
      }
      case REMOVE -> {
        List<String> keys = keys(in);
        boolean force = in.getBoolean();
        yield state ->
            new Encoder().putList(keys, (key, out) -> out.putEnum(state.remove(key, force)));
      }
      case PIN -> {
        String key = Entry.decodeKey(in);
        boolean pinned = in.getBoolean();
        yield state -> new Encoder().putBoolean(state.pin(key, pinned));
      }
      case PUBLISH -> {
        VersionId least = VersionId.decode(in);
        List<Entry> tensors = Entry.decodeAll(in);
        yield state -> new Encoder().putLong(state.publish(least, tensors));
      }
      case UNPUBLISH -> {
        String name = Entry.decodeKey(in);
        yield state -> new Encoder().putBoolean(state.unpublish(name));
      }
      case HOLD -> {
        String name = Entry.decodeKey(in);
        yield state -> new Encoder().putLong(state.holdLatest(name));
      }
      case GET_LATEST -> {
        String name = Entry.decodeKey(in);
        yield state -> new Encoder().putLong(state.latestNumber(name));
      }
      case GET_VERSION -> {
        VersionId id = VersionId.decode(in);
        yield state -> state.contentsOf(id).encode();
      }
      case LIST_VERSIONS -> {
        String after = Entry.decodeKey(in);
        yield state -> new Encoder().putList(state.versionsAfter(after), VersionId::encode);
      }
      case LIST_NODES -> state -> new Encoder().putList(state.nodes(), NodeInfo::encode);
      case REGISTER -> {
        NodeInfo info = NodeInfo.decode(in);
        yield unanswered(state -> state.register(info));
      }
      case MARK_LEAVING -> withNumber(in, IndexState::markLeaving);
      case UNREGISTER -> withNumber(in, IndexState::unregister);
      case REPORT_BLOCKS -> {
        BlockReport report = BlockReport.decode(in);
        yield state -> state.reconcile(report).encode();
      }
      case LIST_EVICTABLE -> {
        long node = in.getLong();
        long cursor = in.getLong();
        int limit = in.getInt(1, Entry.MAX_BATCH);
        yield state -> state.evictable(node, cursor, limit).encode();
      }
      case EVICT -> {
        long node = in.getLong();
        List<Long> stamps = BlockReport.numbers(in);
        yield state -> new Encoder().putBoolean(state.evict(node, stamps));
      }
      case LIST_UNDER_REPLICATED -> {
        long caller = in.getLong();
        long cursor = in.getLong();
        yield state -> state.underReplicated(caller, cursor).encode();
      }
      case ADD_COPIES -> {
        List<List<ReplicaRef>> lists =
            in.getList(Entry.MAX_BATCH, _ -> in.getList(ReplicaRef::decode));
        yield state ->
            new Encoder()
                .putBoolean(!lists.stream().map(state::addCopies).toList().contains(false));
      }
    };
  }

  private static List<String> keys(Decoder in) {
    return in.getList(Entry.MAX_BATCH, Entry::decodeKey);
  }

  private static Function<IndexState, Encoder> withNumber(
      Decoder in, ObjLongConsumer<IndexState> action) {
    long number = in.getLong();
    return unanswered(state -> action.accept(state, number));
  }

  private static Function<IndexState, Encoder> unanswered(Consumer<IndexState> action) {
    return state -> {
      action.accept(state);
      return new Encoder();
    };
  }
}
