package io.muster.store;

import io.muster.core.MusterException;
import io.muster.core.Tensor;
import io.muster.core.internal.Nulls;
import io.muster.core.memory.Tensors;
import io.muster.formats.Payload;
import io.muster.store.client.StoreClient;
import io.muster.store.client.ValueReader;
import io.muster.store.format.TensorFormat;
import io.muster.store.index.Entry;
import io.muster.store.index.Index;
import io.muster.store.index.VersionContents;
import io.muster.store.index.VersionId;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * One version of the tensors under a name, which {@link TensorStore#awaitVersion} has found. Until
 * it is closed, the store neither evicts nor replaces it, whatever is published meanwhile.
 * Thread-safe.
 *
 * <p>A read throws {@link MusterException} if the version has gone even so: a node with the last
 * copy of a tensor was lost, or this process lost contact with the store for so long that it
 * counted as dead, or it got the version while the store was read-only, when nothing can be held. A
 * read never gives bytes of another version.
 */
public final class PublishedVersion implements AutoCloseable {
  private final StoreSession session;
  private final Index index;
  private final VersionId id;

  /** See {@link VersionContents#identity}. */
  private final long identity;

  /** The call whose ticket holds the version, or null if the store is read-only. */
  private final Index.@Nullable Call hold;

  private final CloseGuard guard;

  /** The tensors' entries by name, as the index last gave them. */
  private volatile Map<String, Entry> entries;

  private PublishedVersion(
      StoreSession session,
      Index index,
      VersionId id,
      Index.@Nullable Call hold,
      VersionContents contents) {
    this.session = session;
    this.index = index;
    identity = contents.identity();
    this.id = id;
    this.hold = hold;
    entries = byName(contents.tensors());
    guard = new CloseGuard("The " + id + " is closed. Read it before you close it.");
  }

  /** Holds a name's latest version, if its number is above {@code after}. */
  static Optional<PublishedVersion> hold(
      StoreSession session, StoreClient client, String name, long after) {
    Index index = client.index();
    for (Index.Latest latest = index.latest(name);
        latest.number() > Math.max(after, 0);
        latest = index.latest(name)) {
      Index.Call hold = latest.readOnly() ? null : index.begin();
      VersionContents contents = VersionContents.GONE;
      try {
        VersionId id = new VersionId(name, hold == null ? latest.number() : hold.hold(name));
        contents = id.number() > after ? index.contentsOf(id) : contents;
        if (!contents.tensors().isEmpty()) {
          return Optional.of(new PublishedVersion(session, index, id, hold, contents));
        }
      } finally {
        if (hold != null && contents.tensors().isEmpty()) {
          hold.close();
        }
      }
    }
    return Optional.empty();
  }

  private static Map<String, Entry> byName(List<Entry> tensors) {
    Map<String, Entry> byName = new LinkedHashMap<>();
    tensors.forEach(entry -> byName.put(entry.key(), entry));
    return byName;
  }

  /** Returns the name that it was published under. */
  public String name() {
    return id.name();
  }

  public long number() {
    return id.number();
  }

  /** Returns the names of its tensors, in the order in which they were published. */
  public List<String> names() {
    return List.copyOf(entries.keySet());
  }

  /** Returns a copy of a tensor, off the heap. The garbage collector frees it. */
  public Tensor get(String name) {
    return read(Collections.singletonList(name), PublishedVersion::copyOf).getFirst();
  }

  /** Returns a copy of every tensor. {@link #getInto} is faster, because its memory is not new. */
  public Map<String, Tensor> getAll() {
    List<String> names = names();
    Iterator<Tensor> copies = read(names, PublishedVersion::copyOf).iterator();
    Map<String, Tensor> all = new LinkedHashMap<>();
    names.forEach(name -> all.put(name, copies.next()));
    return all;
  }

  /** Returns the bytes of a tensor with its header, which {@link #getTensorInto} needs room for. */
  public long size(String name) {
    return entryOf(name).size();
  }

  /** Copies a tensor with its header to the start of a buffer, and returns a view of it there. */
  public Tensor getTensorInto(String name, RegisteredBuffer buffer) {
    return RegisteredBuffer.use(
            Collections.singletonList(buffer),
            memory ->
                read(
                    Collections.singletonList(name),
                    (_, entry, bytes) ->
                        StoredValues.toTensor(
                            entry, bytes.slice(0, entry.size()), _ -> memory.getFirst())))
        .getFirst();
  }

  private static Tensor copyOf(int position, Entry entry, Payload bytes) {
    return StoredValues.toTensor(entry, bytes.slice(0, entry.size()), TensorFormat::allocate);
  }

  /**
   * Copies tensors into those that have their names in a map, on the host or a GPU. Each target
   * needs the same dtype, and the same shape or as many elements in one dimension. If one does not
   * fit, or its name is unknown, none is written.
   */
  public void getInto(Map<String, Tensor> targets) {
    List<String> names = new ArrayList<>(Nulls.refuse("map of tensors", targets).keySet());
    List<Tensor> tensors = names.stream().map(targets::get).toList();
    List<TensorFormat.Header> headers =
        read(
            names,
            (i, entry, bytes) ->
                checkFits(entry.key(), TensorFormat.headerOf(bytes), tensors.get(i)));
    var _ =
        read(
            names,
            (i, _, bytes) -> {
              TensorFormat.copyInto(tensors.get(i), headers.get(i).elementsOf(bytes));
              return true;
            });
  }

  private TensorFormat.Header checkFits(String name, TensorFormat.Header header, Tensor target) {
    long bytes = Tensors.writable(target).byteSize();
    long[] shape = target.shape();
    if (target.dtype() != header.dtype()
        || bytes != header.elementBytes()
        || (shape.length > 1 && !Arrays.equals(shape, header.extents()))) {
      throw new IllegalArgumentException(
          "\"%s\" is %s%s in %s, but its target is %s. Give a tensor that matches."
              .formatted(name, header.dtype(), header.shape(), id, target));
    }
    return header;
  }

  List<Entry> entries() {
    return List.copyOf(entries.values());
  }

  <T> List<T> read(List<String> names, ValueReader.Decode<T> decode) {
    List<@Nullable Entry> wanted = new ArrayList<>();
    names.forEach(name -> wanted.add(entryOf(name)));
    return guard
        .call(() -> session.call(client -> client.reader().read(wanted, this::lookUpAgain, decode)))
        .stream()
        .map(Optional::orElseThrow)
        .toList();
  }

  private Entry entryOf(String name) {
    Entry entry = entries.get(name);
    if (entry == null) {
      throw new IllegalArgumentException(
          "The %s has no tensor \"%s\". Its names include %s."
              .formatted(id, name, entries.keySet().stream().limit(5).toList()));
    }
    return entry;
  }

  private Entry lookUpAgain(Entry old) {
    VersionContents contents = index.contentsOf(id);
    Map<String, Entry> now = byName(contents.tensors());
    Entry entry = now.get(old.key());
    if (entry == null || contents.identity() != identity) {
      throw new MusterException(
          "The %s has gone while \"%s\" was being read: a node was lost, or this process was cut off from the store or got the version while that was read-only. Wait for the latest version, and read all of that."
              .formatted(id, old.key()));
    }
    entries = now;
    return entry;
  }

  /** Waits for the reads that have begun, and lets the store free the version. Idempotent. */
  @Override
  public void close() {
    if (guard.close() && hold != null) {
      hold.close();
      index.flush();
    }
  }

  @Override
  public String toString() {
    return id + ", with " + entries.size() + " tensors";
  }
}
