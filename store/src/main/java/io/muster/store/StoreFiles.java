package io.muster.store;

import static java.util.Objects.requireNonNull;

import io.muster.core.internal.Nulls;
import io.muster.formats.Payload;
import io.muster.formats.PendingFile;
import io.muster.formats.UserFiles;
import io.muster.formats.safetensors.SafetensorsReader;
import io.muster.store.client.NewValue;
import io.muster.store.client.WriteOptions;
import io.muster.store.index.Entry;
import io.muster.store.net.DeferredInterrupt;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.foreign.Arena;
import java.nio.file.AccessDeniedException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.function.ToLongFunction;

/**
 * Moves values between a store and files, which may be larger than the heap. The values are kept as
 * the {@link TensorStore} that gave this out would keep them. Thread-safe.
 *
 * <p>Wherever a safetensors file is read, the path may also be the index file of a model in several
 * shards, or a folder that has one of either. A file that is not valid gets an {@link
 * IllegalArgumentException} that names the tensor at fault, and changes nothing. A file that is
 * written takes its name only when it is whole.
 */
public final class StoreFiles {
  /** Hears how a call is getting on. It is called by one thread at a time, and often. */
  public interface Progress {
    void onProgress(long doneBytes, long totalBytes);
  }

  private interface FileCall<T> {
    T run() throws IOException;
  }

  private final StoreSession session;
  private final WriteOptions options;
  private final Duration lease;
  private final Progress progress;

  StoreFiles(StoreSession session, WriteOptions options, Duration lease, Progress progress) {
    this.session = session;
    this.options = options;
    this.lease = lease;
    this.progress = progress;
  }

  /** Returns the same calls, which report their progress. */
  public StoreFiles withProgress(Progress progress) {
    return new StoreFiles(session, options, lease, Nulls.refuse("listener", progress));
  }

  /**
   * Stores each tensor of a safetensors file under the prefix and its name, in the place of any
   * value. Returns how many there were. A file from {@link #exportKeys} also brings back bytes,
   * rows, pins, replicas and versions.
   */
  public long importKeys(Path file, String prefix) throws IOException {
    KeyChecks.checkPrefix(prefix);
    return read(file, from -> from.asKeys(prefix));
  }

  /** Publishes the tensors of a safetensors file as {@link TensorStore#publish} does. */
  public long importVersion(Path file, String name) throws IOException {
    return read(file, from -> from.asVersion(name));
  }

  private long read(Path file, ToLongFunction<FileImport> store) throws IOException {
    return onFile(
        file,
        () -> {
          try (SafetensorsReader reader = new SafetensorsReader(file)) {
            return store.applyAsLong(new FileImport(session, options, progress, file, reader));
          }
        });
  }

  /**
   * Writes the values whose keys have a prefix, and the latest versions whose names have it, to a
   * safetensors file. The names in the file lack the prefix. Returns how many values there were.
   * Each value and each version is whole, but they are not all read at one moment.
   */
  public long exportKeys(String prefix, Path file) throws IOException {
    FileExport export = new FileExport(session, lease, KeyChecks.checkPrefix(prefix), true);
    List<PublishedVersion> held = new ArrayList<>();
    try {
      export.addKeys();
      session
          .versions()
          .filter(id -> id.name().startsWith(prefix))
          .forEach(id -> holdLatest(id.name()).ifPresent(held::add));
      held.forEach(export::addVersion);
      return onFile(file, () -> export.writeTo(file, progress));
    } finally {
      held.forEach(PublishedVersion::close);
    }
  }

  /**
   * Writes a name's latest version to a safetensors file, and returns its number, if there is one.
   */
  public OptionalLong exportVersion(String name, Path file) throws IOException {
    try (PublishedVersion version = holdLatest(KeyChecks.check(name)).orElse(null)) {
      if (version == null) {
        return OptionalLong.empty();
      }
      FileExport export = new FileExport(session, lease, "", false);
      export.addVersion(version);
      var _ = onFile(file, () -> export.writeTo(file, progress));
      return OptionalLong.of(version.number());
    }
  }

  private Optional<PublishedVersion> holdLatest(String name) {
    return session.call(client -> PublishedVersion.hold(session, client, name, 0));
  }

  /** Stores a file's bytes as {@link TensorStore#put} does. */
  public boolean put(String key, Path file) throws IOException {
    return write(key, file, false);
  }

  /** Stores a file's bytes as {@link TensorStore#upsert} does. */
  public void upsert(String key, Path file) throws IOException {
    var _ = write(key, file, true);
  }

  private boolean write(String key, Path file, boolean replace) throws IOException {
    KeyChecks.check(key);
    return onFile(
        file,
        () -> {
          try (Arena arena = Arena.ofShared()) {
            Payload bytes = Payload.of(UserFiles.map(file, arena));
            NewValue value =
                options.valueOf(
                    key,
                    Entry.Kind.BYTES,
                    new TransferProgress(progress, bytes.size() * options.replicas())
                        .counted(bytes));
            return session.call(client -> client.writer().put(List.of(value), replace)).getFirst();
          }
        });
  }

  /**
   * Writes the bytes that {@link TensorStore#get} would give to a file. Returns whether there is a
   * value.
   */
  public boolean get(String key, Path file) throws IOException {
    return onFile(
        file,
        () -> {
          try (PendingFile out = new PendingFile(file)) {
            Optional<Long> length =
                session
                    .read(
                        Collections.singletonList(key),
                        lease,
                        (_, entry, bytes) -> save(out, entry, bytes))
                    .getFirst();
            if (length.isPresent()) {
              out.commit(length.get(), () -> true);
            }
            return length.isPresent();
          }
        });
  }

  private long save(PendingFile out, Entry entry, Payload bytes) {
    try {
      out.write(
          0, new TransferProgress(progress, entry.size()).counted(bytes.slice(0, entry.size())));
      return entry.size();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Runs a call, and names the file in whatever goes wrong with it. */
  private static <T> T onFile(Path file, FileCall<T> call) throws IOException {
    Nulls.refuse("file", file);
    try (var _ = DeferredInterrupt.begin()) {
      return call.run();
    } catch (IOException e) {
      throw named(file, e);
    } catch (UncheckedIOException e) {
      throw named(file, requireNonNull(e.getCause()));
    } catch (InternalError fault) {
      // This is how the JVM reports a mapped page that no longer exists.
      throw new IOException(
          file + " changed while it was being read. Try again once it is whole.", fault);
    }
  }

  private static IOException named(Path file, IOException cause) {
    String problem =
        cause instanceof AccessDeniedException ? "permission denied" : cause.getMessage();
    return new IOException("Cannot use %s: %s.".formatted(file, problem), cause);
  }
}
