package io.muster.store;

import io.muster.core.Tensor;
import io.muster.core.internal.Nulls;
import io.muster.formats.Payload;
import io.muster.store.client.NewValue;
import io.muster.store.client.ValueReader;
import io.muster.store.client.WriteOptions;
import io.muster.store.format.Shards;
import io.muster.store.format.TensorFormat;
import io.muster.store.index.Entry;
import io.muster.store.index.Index;
import io.muster.store.index.Topic;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Bytes, tensors and rows under keys, in the memory of a store's nodes. Thread-safe.
 *
 * <p>A {@code put} returns false and keeps the old value if its key has one; an {@code upsert}
 * replaces it. A {@code get} gives a whole value or nothing, and takes a lease, until whose end the
 * value is neither removed nor evicted. A put throws {@link StoreFullException} if eviction cannot
 * make room, and any call throws {@link io.muster.core.OperationTimeoutException} if the store does
 * not answer within the timeout.
 *
 * <p>A read returns a whole value that was put, and what has been acknowledged is never silently
 * undone. A value goes only when it is removed, replaced or evicted, or when its last copy is lost,
 * and {@link #stats} counts the last two. Nodes that cannot tell whether others have gone on
 * without them refuse calls.
 *
 * <p>A call with a list of keys handles several at once, and returns a result for each. It is not
 * atomic: if one key throws, the others have still been handled.
 *
 * {@snippet :
 * try (TensorStore store = TensorStore.embedded()) {
 *   store.putTensor("weights", Tensor.of(new float[] {1, 2, 3}));
 *   Tensor weights = store.getTensor("weights").orElseThrow();
 * }
 * }
 */
public final class TensorStore implements AutoCloseable {

  private final StoreSession session;
  private final WriteOptions writeOptions;
  private final Duration lease;

  /** Whether this shares the session of another instance, and so must not close it. */
  private final boolean view;

  private TensorStore(
      StoreSession session, WriteOptions writeOptions, Duration lease, boolean view) {
    this.session = session;
    this.writeOptions = writeOptions;
    this.lease = lease;
    this.view = view;
  }

  private TensorStore(StoreSession session, StoreOptions options) {
    this(session, new WriteOptions(options.replicas(), false), options.lease(), false);
  }

  /** Starts a store of one node in this process, with up to 1 GiB, on a free port of loopback. */
  public static TensorStore embedded() {
    return embedded(StoreOptions.builder().build());
  }

  /**
   * Starts a store of one node in this process, on a free port. The options' addresses and port are
   * ignored.
   */
  public static TensorStore embedded(StoreOptions options) {
    return new TensorStore(StoreSession.node(options, 0, _ -> List.of()), options);
  }

  /** Starts a node in this process. It joins the store at the options' addresses, or founds it. */
  public static TensorStore serve(StoreOptions options) {
    return new TensorStore(
        StoreSession.node(options, options.port(), options::addressesToJoin), options);
  }

  /** Connects as a client, with {@link StoreOptions#fromEnvironment}. */
  public static TensorStore connect() {
    return connect(StoreOptions.fromEnvironment());
  }

  /**
   * Connects as a client to these nodes, given as {@code host:port,host:port}. The other options
   * come from the environment.
   */
  public static TensorStore connect(String addresses) {
    return connect(StoreOptions.fromEnvironment().toBuilder().addresses(addresses).build());
  }

  /**
   * Connects as a client. If it contributes memory, {@link #close} first hands the values in that
   * memory over to other nodes, as far as they have room.
   */
  public static TensorStore connect(StoreOptions options) {
    return new TensorStore(StoreSession.client(options), options);
  }

  /** Returns what another process passes to {@link #connect(String)}. */
  public String addresses() {
    return session.addresses();
  }

  /** Returns a view whose puts make this many copies. Closing a view does nothing. */
  public TensorStore withReplicas(int replicas) {
    return view(
        new WriteOptions(StoreOptions.checkReplicas(replicas), writeOptions.pinned()), lease);
  }

  /** Returns a view whose puts are pinned from the start. */
  public TensorStore withPinning() {
    return view(new WriteOptions(writeOptions.replicas(), true), lease);
  }

  /** Returns a view whose reads take a lease of this length, which may be zero. */
  public TensorStore withLease(Duration lease) {
    return view(writeOptions, StoreOptions.builder().lease(lease).build().lease());
  }

  private TensorStore view(WriteOptions options, Duration lease) {
    return new TensorStore(session, options, lease, true);
  }

  /** Returns the same calls, returning futures. */
  public AsyncTensorStore async() {
    return new AsyncTensorStore(this, session.executor);
  }

  /** Returns the calls that move values between this store and files. */
  public StoreFiles files() {
    return new StoreFiles(session, writeOptions, lease, (_, _) -> {});
  }

  // Bytes

  /** Stores bytes. */
  public boolean put(String key, byte[] value) {
    return write(key, Entry.Kind.BYTES, bytes(value), false);
  }

  public List<Boolean> put(List<String> keys, List<byte[]> values) {
    return write(keys, Entry.Kind.BYTES, values.stream().map(TensorStore::bytes).toList(), false);
  }

  /**
   * Stores bytes in the place of any value. The old and the new value both need room until it
   * returns. A pinned key stays pinned.
   */
  public void upsert(String key, byte[] value) {
    write(key, Entry.Kind.BYTES, bytes(value), true);
  }

  public void upsert(List<String> keys, List<byte[]> values) {
    write(keys, Entry.Kind.BYTES, values.stream().map(TensorStore::bytes).toList(), true);
  }

  private static Payload bytes(byte @Nullable [] value) {
    if (value == null) {
      throw new IllegalArgumentException(
          "The value is null. Pass an empty array to store nothing.");
    }
    return Payload.of(MemorySegment.ofArray(value));
  }

  /** Returns the bytes of any value. A tensor's begin with its header. */
  public Optional<byte[]> get(String key) {
    return get(one(key)).getFirst();
  }

  public List<Optional<byte[]>> get(List<String> keys) {
    return read(keys, (_, entry, value) -> StoredValues.toArray(entry.key(), value));
  }

  // Tensors

  /** Stores a tensor, from the host or a GPU, with its dtype and shape. */
  public boolean putTensor(String key, Tensor tensor) {
    return write(key, Entry.Kind.TENSOR, TensorFormat.encode(tensor), false);
  }

  public List<Boolean> putTensor(List<String> keys, List<Tensor> tensors) {
    return write(
        keys, Entry.Kind.TENSOR, tensors.stream().map(TensorFormat::encode).toList(), false);
  }

  public void upsertTensor(String key, Tensor tensor) {
    write(key, Entry.Kind.TENSOR, TensorFormat.encode(tensor), true);
  }

  public void upsertTensor(List<String> keys, List<Tensor> tensors) {
    write(keys, Entry.Kind.TENSOR, tensors.stream().map(TensorFormat::encode).toList(), true);
  }

  /** Returns a copy of a tensor, off the heap. The garbage collector frees it. */
  public Optional<Tensor> getTensor(String key) {
    return getTensor(one(key)).getFirst();
  }

  public List<Optional<Tensor>> getTensor(List<String> keys) {
    return read(
        keys, (_, entry, value) -> StoredValues.toTensor(entry, value, TensorFormat::allocate));
  }

  // Registered buffers

  /**
   * Registers writable memory that is not confined to a thread, such as a {@link
   * io.muster.core.PooledObject}'s.
   */
  public RegisteredBuffer register(MemorySegment memory) {
    return RegisteredBuffer.of(memory);
  }

  /**
   * Copies a value to the start of a buffer, and returns its length. If the key has no value, the
   * buffer's bytes are unspecified.
   */
  public OptionalLong getInto(String key, RegisteredBuffer buffer) {
    return getInto(one(key), one(buffer)).getFirst();
  }

  public List<OptionalLong> getInto(List<String> keys, List<RegisteredBuffer> buffers) {
    KeyChecks.checkPaired(keys, buffers);
    return RegisteredBuffer.use(
            buffers,
            memory ->
                read(
                    keys,
                    (i, entry, value) ->
                        StoredValues.into(memory.get(i), entry.key(), value).byteSize()))
        .stream()
        .map(length -> length.map(OptionalLong::of).orElseGet(OptionalLong::empty))
        .toList();
  }

  /** Copies a tensor with its header to the start of a buffer, and returns a view of it there. */
  public Optional<Tensor> getTensorInto(String key, RegisteredBuffer buffer) {
    return getTensorInto(one(key), one(buffer)).getFirst();
  }

  public List<Optional<Tensor>> getTensorInto(List<String> keys, List<RegisteredBuffer> buffers) {
    KeyChecks.checkPaired(keys, buffers);
    return RegisteredBuffer.use(
        buffers,
        memory ->
            read(
                keys,
                (i, entry, value) -> StoredValues.toTensor(entry, value, _ -> memory.get(i))));
  }

  /** Stores all the bytes of a buffer. */
  public boolean putFrom(String key, RegisteredBuffer buffer) {
    return putFrom(one(key), one(buffer)).getFirst();
  }

  public List<Boolean> putFrom(List<String> keys, List<RegisteredBuffer> buffers) {
    return RegisteredBuffer.use(
        buffers,
        memory -> write(keys, Entry.Kind.BYTES, memory.stream().map(Payload::of).toList(), false));
  }

  /** Stores the tensor that a buffer begins with, as {@link #getTensorInto} leaves it. */
  public boolean putTensorFrom(String key, RegisteredBuffer buffer) {
    return putTensorFrom(one(key), one(buffer)).getFirst();
  }

  public List<Boolean> putTensorFrom(List<String> keys, List<RegisteredBuffer> buffers) {
    return RegisteredBuffer.use(
        buffers, memory -> putTensor(keys, memory.stream().map(TensorFormat::decode).toList()));
  }

  // Tensor-parallel shards

  /**
   * Splits a tensor as {@code torch.chunk} does, and stores each shard under {@code
   * <key>_tp_<rank>}. Ranks for which that makes no chunk get an empty one. If any shard is there
   * already, it stores none, and returns false.
   *
   * @param dimension counts from the last if negative
   */
  public boolean putShards(String key, Tensor tensor, int ranks, int dimension) {
    return putShards(List.of(KeyChecks.check(key)), List.of(tensor), ranks, dimension).getFirst();
  }

  public List<Boolean> putShards(
      List<String> keys, List<Tensor> tensors, int ranks, int dimension) {
    return writeShards(keys, tensors, ranks, dimension, false);
  }

  /** Replaces the shards one by one, so that two ranks may for a moment get different versions. */
  public void upsertShards(String key, Tensor tensor, int ranks, int dimension) {
    upsertShards(List.of(KeyChecks.check(key)), List.of(tensor), ranks, dimension);
  }

  public void upsertShards(List<String> keys, List<Tensor> tensors, int ranks, int dimension) {
    writeShards(keys, tensors, ranks, dimension, true);
  }

  private List<Boolean> writeShards(
      List<String> keys, List<Tensor> tensors, int ranks, int dimension, boolean replace) {
    KeyChecks.checkDistinct(keys);
    KeyChecks.checkPaired(keys, tensors);
    // Split all tensors and check all keys first, so that a bad argument leaves the store
    // unchanged.
    List<List<Payload>> splits =
        tensors.stream().map(tensor -> Shards.split(tensor, ranks, dimension)).toList();
    keys.forEach(key -> KeyChecks.check(Shards.keyOf(key, ranks - 1)));
    return session.executor.map(
        keys.size(),
        i ->
            replace
                ? upsertSplit(keys.get(i), splits.get(i))
                : putSplit(keys.get(i), splits.get(i)));
  }

  /**
   * Stores shards, unless any of them exists. If two puts race, the one that stores shard 0 stores
   * all.
   */
  private boolean putSplit(String key, List<Payload> shards) {
    List<String> keys = Shards.keysOf(key, shards.size());
    if (size(keys).stream().anyMatch(OptionalLong::isPresent)
        || !write(keys.getFirst(), Entry.Kind.TENSOR, shards.getFirst(), false)) {
      return false;
    }
    write(keys.subList(1, keys.size()), Entry.Kind.TENSOR, shards.subList(1, keys.size()), true);
    return true;
  }

  /** Replaces shards, and removes those left over from a split among more ranks. */
  private boolean upsertSplit(String key, List<Payload> shards) {
    int rank = shards.size();
    write(Shards.keysOf(key, rank), Entry.Kind.TENSOR, shards, true);
    while (remove(one(Shards.keyOf(key, rank)), true).getFirst() == Removal.REMOVED) {
      rank++;
    }
    return true;
  }

  private static String shardKey(String key, int rank) {
    return Shards.keyOf(KeyChecks.check(key), rank);
  }

  /** Returns a tensor-parallel rank's shard. */
  public Optional<Tensor> getShard(String key, int rank) {
    return getTensor(shardKey(key, rank));
  }

  public List<Optional<Tensor>> getShard(List<String> keys, int rank) {
    return getTensor(keys.stream().map(key -> shardKey(key, rank)).toList());
  }

  public Optional<Tensor> getShardInto(String key, int rank, RegisteredBuffer buffer) {
    return getTensorInto(shardKey(key, rank), buffer);
  }

  public List<Optional<Tensor>> getShardInto(
      List<String> keys, int rank, List<RegisteredBuffer> buffers) {
    return getTensorInto(keys.stream().map(key -> shardKey(key, rank)).toList(), buffers);
  }

  // Rows

  /**
   * Stores nested rows as one value, in the {@link Column}s that they are found to have.
   *
   * @throws IllegalArgumentException with the path of a field that has no {@link Codec}
   */
  public boolean putRows(String key, List<? extends @Nullable Map<String, ?>> rows) {
    return write(key, Entry.Kind.ROWS, RowWriter.encode(rows), false);
  }

  public void upsertRows(String key, List<? extends @Nullable Map<String, ?>> rows) {
    write(key, Entry.Kind.ROWS, RowWriter.encode(rows), true);
  }

  /** Returns the rows as they were put. A null stays null, and a missing key stays missing. */
  public Optional<List<@Nullable Map<String, @Nullable Object>>> getRows(String key) {
    return getRows(key, null, null);
  }

  /**
   * Returns a part of the rows, and reads only that.
   *
   * @param fields paths, each with all that lies in it; null for all. In a list, null stands for an
   *     earlier item that is not chosen
   * @param rows indices in any order; null for all
   */
  public Optional<List<@Nullable Map<String, @Nullable Object>>> getRows(
      String key, @Nullable Collection<String> fields, @Nullable List<Integer> rows) {
    return read(
            one(key),
            (_, entry, value) -> {
              StoredValues.expect(Entry.Kind.ROWS, key, entry);
              return new RowReader(value).read(fields, rows);
            })
        .getFirst();
  }

  // Versions

  /**
   * Makes tensors visible all at once, as the next version of a name, and returns its number.
   * Numbers start at 1. Names are apart from keys.
   *
   * <p>The latest version is never evicted. An older one goes as soon as no reader holds it, so the
   * store needs room for the new version, the latest, and those that readers hold. If this call
   * throws, or its process dies, readers see either all of the new version or none of it.
   */
  public long publish(String name, Map<String, Tensor> tensors) {
    List<NewValue> values = new ArrayList<>();
    Nulls.refuse("map of tensors", tensors)
        .forEach(
            (key, tensor) ->
                values.add(
                    writeOptions.valueOf(
                        KeyChecks.check(key), Entry.Kind.TENSOR, TensorFormat.encode(tensor))));
    return session.publish(name, 1, values);
  }

  /**
   * Waits until a name's latest version has a number above {@code after}, and returns that version,
   * which the caller must close. Returns nothing if there is none by the timeout. A reader that is
   * slower than the publisher skips versions.
   *
   * @param after the number of the version that the caller has, or zero
   */
  public Optional<PublishedVersion> awaitVersion(String name, long after, Duration timeout) {
    return session.await(
        new Topic(true, KeyChecks.check(name)),
        timeout,
        client -> PublishedVersion.hold(session, client, name, after));
  }

  /** Returns the number of the latest version of each name. */
  public SortedMap<String, Long> versions() {
    SortedMap<String, Long> numbers = new TreeMap<>();
    session.versions().forEach(id -> numbers.put(id.name(), id.number()));
    return numbers;
  }

  /**
   * Removes a name's latest version, once its readers have finished. Returns whether there was one.
   */
  public boolean unpublish(String name) {
    return session.call(client -> client.index().unpublish(KeyChecks.check(name)));
  }

  // Keys. None of these takes a lease.

  /**
   * Returns whether a key has a value. That counts as a use, which puts off the value's eviction.
   */
  public boolean exists(String key) {
    return exists(one(key)).getFirst();
  }

  public List<Boolean> exists(List<String> keys) {
    return session.lookUp(keys, 0).stream().map(Objects::nonNull).toList();
  }

  /**
   * Waits until a key has a value, and returns whether it got one by the timeout. Like {@link
   * #exists}, it counts as a use. Closing the store ends the wait with an {@link
   * IllegalStateException}.
   */
  public boolean await(String key, Duration timeout) {
    return session
        .await(
            new Topic(false, KeyChecks.check(key)),
            timeout,
            client -> Optional.ofNullable(client.index().lookUp(key, 0)))
        .isPresent();
  }

  /**
   * Returns the keys that start with a prefix, in order. The stream fetches them in pages as it is
   * consumed. It has each key that exists throughout exactly once, and may miss the others.
   */
  public Stream<String> keys(String prefix) {
    return session.list(prefix).map(Entry::key);
  }

  /** Returns the bytes of a value, which is what a buffer needs for it. */
  public OptionalLong size(String key) {
    return size(one(key)).getFirst();
  }

  public List<OptionalLong> size(List<String> keys) {
    return session.lookUp(keys, Index.NO_USE).stream()
        .map(entry -> entry == null ? OptionalLong.empty() : OptionalLong.of(entry.size()))
        .toList();
  }

  /** Returns how many copies of a value the store has now. */
  public int copies(String key) {
    Entry entry = session.lookUp(one(key), Index.NO_USE).getFirst();
    return entry == null ? 0 : entry.copies().size();
  }

  /** Keeps a value from eviction, but not from removal. Returns whether there is one. */
  public boolean pin(String key) {
    return session.call(client -> client.index().pin(KeyChecks.check(key), true));
  }

  public boolean unpin(String key) {
    return session.call(client -> client.index().pin(KeyChecks.check(key), false));
  }

  public Removal remove(String key) {
    return remove(one(key)).getFirst();
  }

  public List<Removal> remove(List<String> keys) {
    return remove(keys, false);
  }

  /** Removes values. A leased value is removed only by force. */
  private List<Removal> remove(List<String> keys, boolean force) {
    keys.forEach(KeyChecks::check);
    return session.call(client -> client.index().remove(keys, force)).stream()
        .map(result -> Removal.valueOf(result.name()))
        .toList();
  }

  /** Removes every value that is not leased, and returns how many. Published versions stay. */
  public long removeAll() {
    return Collections.frequency(remove(keys("").toList()), Removal.REMOVED);
  }

  /**
   * Removes every value that is not leased and whose whole key matches a regular expression, and
   * returns how many.
   */
  public long removeMatching(String regex) {
    return Collections.frequency(remove(new KeyPattern(regex).filter(keys(""))), Removal.REMOVED);
  }

  public StoreStats stats() {
    return session.stats();
  }

  /**
   * Waits for the calls that have begun, async ones too, and then leaves the store. A process that
   * contributes memory first hands its values over to other nodes, as far as they have room.
   * Idempotent.
   */
  @Override
  public void close() {
    if (!view) {
      session.close();
    }
  }

  /** Returns a list of one argument. It may be null, so that its check can say what is wrong. */
  private static <T> List<T> one(T argument) {
    return Collections.singletonList(argument);
  }

  private boolean write(String key, Entry.Kind kind, Payload value, boolean replace) {
    return write(one(key), kind, List.of(value), replace).getFirst();
  }

  private List<Boolean> write(
      List<String> keys, Entry.Kind kind, List<Payload> values, boolean replace) {
    KeyChecks.checkDistinct(keys);
    KeyChecks.checkPaired(keys, values);
    Iterator<Payload> bytes = values.iterator();
    List<NewValue> all =
        keys.stream().map(key -> writeOptions.valueOf(key, kind, bytes.next())).toList();
    return session.call(client -> client.writer().put(all, replace));
  }

  private <T> List<Optional<T>> read(List<String> keys, ValueReader.Decode<T> decode) {
    return session.read(
        keys, lease, (i, entry, bytes) -> decode.apply(i, entry, bytes.slice(0, entry.size())));
  }
}
