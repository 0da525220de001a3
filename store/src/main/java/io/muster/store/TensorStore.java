package io.muster.store;

import io.muster.core.Tensor;
import io.muster.store.client.ValueWriter.WriteOptions;
import io.muster.store.data.Payload;
import io.muster.store.format.Shards;
import io.muster.store.format.TensorFormat;
import io.muster.store.index.Entry;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.Collection;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.function.BiFunction;
import java.util.function.Function;
import java.util.function.LongFunction;
import java.util.function.Predicate;
import java.util.regex.Pattern;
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
   * Connects as a client. If it contributes memory, the copies in that memory are lost when it
   * closes.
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
    return read(key, (_, value) -> StoredValues.toArray(key, value));
  }

  public List<Optional<byte[]>> get(List<String> keys) {
    return each(keys, this::get);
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
    return readTensor(key, TensorFormat::allocate);
  }

  public List<Optional<Tensor>> getTensor(List<String> keys) {
    return each(keys, this::getTensor);
  }

  private Optional<Tensor> readTensor(String key, LongFunction<MemorySegment> allocate) {
    return read(
        key,
        (entry, value) -> {
          StoredValues.expect(Entry.Kind.TENSOR, key, entry);
          return TensorFormat.decode(StoredValues.into(allocate.apply(value.size()), key, value));
        });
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
    return buffer
        .use(memory -> read(key, (_, value) -> StoredValues.into(memory, key, value).byteSize()))
        .map(OptionalLong::of)
        .orElseGet(OptionalLong::empty);
  }

  public List<OptionalLong> getInto(List<String> keys, List<RegisteredBuffer> buffers) {
    return each(keys, buffers, this::getInto);
  }

  /** Copies a tensor with its header to the start of a buffer, and returns a view of it there. */
  public Optional<Tensor> getTensorInto(String key, RegisteredBuffer buffer) {
    return buffer.use(memory -> readTensor(key, _ -> memory));
  }

  public List<Optional<Tensor>> getTensorInto(List<String> keys, List<RegisteredBuffer> buffers) {
    return each(keys, buffers, this::getTensorInto);
  }

  /** Stores all the bytes of a buffer. */
  public boolean putFrom(String key, RegisteredBuffer buffer) {
    return buffer.use(memory -> write(key, Entry.Kind.BYTES, Payload.of(memory), false));
  }

  public List<Boolean> putFrom(List<String> keys, List<RegisteredBuffer> buffers) {
    KeyChecks.checkDistinct(keys);
    return each(keys, buffers, this::putFrom);
  }

  /** Stores the tensor that a buffer begins with, as {@link #getTensorInto} leaves it. */
  public boolean putTensorFrom(String key, RegisteredBuffer buffer) {
    return buffer.use(memory -> putTensor(key, TensorFormat.decode(memory)));
  }

  public List<Boolean> putTensorFrom(List<String> keys, List<RegisteredBuffer> buffers) {
    KeyChecks.checkDistinct(keys);
    return each(keys, buffers, this::putTensorFrom);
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
    return each(keys, splits, replace ? this::upsertSplit : this::putSplit);
  }

  /**
   * Stores shards, unless any of them exists. If two puts race, the one that stores shard 0 stores
   * all.
   */
  private boolean putSplit(String key, List<Payload> shards) {
    List<String> keys = Shards.keysOf(key, shards.size());
    if (exists(keys).contains(true)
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
    while (session.remove(Shards.keyOf(key, rank), true) == Removal.REMOVED) {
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
    return each(keys, key -> getShard(key, rank));
  }

  public Optional<Tensor> getShardInto(String key, int rank, RegisteredBuffer buffer) {
    return getTensorInto(shardKey(key, rank), buffer);
  }

  public List<Optional<Tensor>> getShardInto(
      List<String> keys, int rank, List<RegisteredBuffer> buffers) {
    return each(keys, buffers, (key, buffer) -> getShardInto(key, rank, buffer));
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
        key,
        (entry, value) -> {
          StoredValues.expect(Entry.Kind.ROWS, key, entry);
          return new RowReader(value).read(fields, rows);
        });
  }

  // Keys. None of these takes a lease, or counts as a use.

  public boolean exists(String key) {
    return copies(key) > 0;
  }

  public List<Boolean> exists(List<String> keys) {
    return size(keys).stream().map(OptionalLong::isPresent).toList();
  }

  /** Returns the bytes of a value, which is what a buffer needs for it. */
  public OptionalLong size(String key) {
    return session.size(key);
  }

  public List<OptionalLong> size(List<String> keys) {
    return session.sizes(keys);
  }

  /** Returns how many copies of a value the store has now. */
  public int copies(String key) {
    return session.copies(key);
  }

  /** Keeps a value from eviction, but not from removal. Returns whether there is one. */
  public boolean pin(String key) {
    return session.pin(key, true);
  }

  public boolean unpin(String key) {
    return session.pin(key, false);
  }

  public Removal remove(String key) {
    return session.remove(KeyChecks.check(key), false);
  }

  public List<Removal> remove(List<String> keys) {
    return each(keys, this::remove);
  }

  /** Removes every value that is not leased, and returns how many. */
  public long removeAll() {
    return removeMatching("(?s).*");
  }

  /**
   * Removes every value that is not leased and whose whole key matches a regular expression, and
   * returns how many.
   */
  public long removeMatching(String regex) {
    Predicate<String> matches = Pattern.compile(regex).asMatchPredicate();
    List<String> keys = session.keys().stream().filter(matches).toList();
    return Collections.frequency(remove(keys), Removal.REMOVED);
  }

  public StoreStats stats() {
    return session.stats();
  }

  /** Waits for the calls that have begun, async ones too, and then leaves the store. Idempotent. */
  @Override
  public void close() {
    if (!view) {
      session.close();
    }
  }

  private boolean write(String key, Entry.Kind kind, Payload value, boolean replace) {
    return session.put(key, kind, value, writeOptions, replace);
  }

  private List<Boolean> write(
      List<String> keys, Entry.Kind kind, List<Payload> values, boolean replace) {
    KeyChecks.checkDistinct(keys);
    return each(keys, values, (key, value) -> write(key, kind, value, replace));
  }

  private <T> Optional<T> read(String key, BiFunction<Entry, Payload, T> decode) {
    return session.read(key, lease, decode);
  }

  private <T> List<T> each(List<String> keys, Function<String, T> call) {
    return each(keys, keys, (key, _) -> call.apply(key));
  }

  private <A, T> List<T> each(List<String> keys, List<A> arguments, BiFunction<String, A, T> call) {
    List<String> checked = keys.stream().map(KeyChecks::check).toList();
    List<A> others = List.copyOf(arguments);
    KeyChecks.checkPaired(checked, others);
    return session.executor.map(checked.size(), i -> call.apply(checked.get(i), others.get(i)));
  }
}
