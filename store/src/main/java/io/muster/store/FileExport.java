package io.muster.store;

import com.google.gson.JsonParser;
import io.muster.core.DType;
import io.muster.formats.Payload;
import io.muster.formats.safetensors.SafetensorsWriter;
import io.muster.formats.safetensors.TensorInfo;
import io.muster.store.client.ValueReader;
import io.muster.store.format.TensorFormat;
import io.muster.store.index.Entry;
import io.muster.store.index.VersionId;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashSet;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** One export of values, and of versions that are held meanwhile, to a safetensors file. */
final class FileExport {
  /** What the manifest usually needs for a value, beside its name. */
  private static final int MANIFEST_BYTES_PER_VALUE = 48;

  /**
   * A value to export.
   *
   * @param name its name in the file
   * @param key its key in the manifest
   * @param version the version that it belongs to, if any
   * @param width the bytes of each element
   */
  private record Source(
      String name, String key, Entry entry, @Nullable PublishedVersion version, int width) {}

  private final StoreSession session;
  private final Duration lease;
  private final String prefix;

  /** Whether to record how the values were kept. A single version is exported as a plain model. */
  private final boolean withManifest;

  private final List<Source> sources = new ArrayList<>();
  private final Set<String> names = new HashSet<>(Set.of(TensorInfo.METADATA));
  private final ExportManifest manifest = new ExportManifest();
  private final Map<String, String> metadata = new LinkedHashMap<>();

  /** Starts an export whose keys and versions all have a prefix, which the file leaves out. */
  FileExport(StoreSession session, Duration lease, String prefix, boolean withManifest) {
    this.session = session;
    this.lease = lease;
    this.prefix = prefix;
    this.withManifest = withManifest;
  }

  private static int widthOf(int position, Entry entry, Payload bytes) {
    return entry.kind().isTensor() ? TensorFormat.headerOf(bytes).dtype().byteSize() : 1;
  }

  void addKeys() {
    List<Entry> entries = session.list(prefix).toList();
    List<String> tensors =
        entries.stream().filter(entry -> entry.kind().isTensor()).map(Entry::key).toList();
    Iterator<Optional<Integer>> widths =
        session.read(tensors, lease, FileExport::widthOf).iterator();
    for (Entry entry : entries) {
      String key = entry.key().substring(prefix.length());
      add(key, key, entry, null, entry.kind().isTensor() ? widths.next().orElse(1) : 1);
    }
  }

  void addVersion(PublishedVersion version) {
    String folder = withManifest ? version.name().substring(prefix.length()) + "/" : "";
    Iterator<Integer> widths = version.read(version.names(), FileExport::widthOf).iterator();
    version
        .entries()
        .forEach(entry -> add(folder + entry.key(), entry.key(), entry, version, widths.next()));
  }

  /** A name that is taken gets a suffix, and the manifest has the true one. */
  private void add(
      String wanted, String key, Entry entry, @Nullable PublishedVersion version, int width) {
    String name = wanted;
    while (withManifest && !names.add(name)) {
      name += "~";
    }
    sources.add(new Source(name, key, entry, version, width));
  }

  /**
   * Writes the file, and returns how many values it has. Keys that have lost theirs meanwhile are
   * left out.
   */
  long writeTo(Path file, StoreFiles.Progress listener) throws IOException {
    sources.sort(Comparator.comparingInt(Source::width).reversed());
    TransferProgress progress =
        new TransferProgress(
            listener, sources.stream().mapToLong(source -> source.entry.size()).sum());
    long count = 0;
    try (SafetensorsWriter writer =
        new SafetensorsWriter(
            file, sources.stream().map(Source::name).toList(), expectedMetadataBytes())) {
      for (Source source : sources) {
        ValueReader.Decode<Boolean> write =
            (_, entry, bytes) -> write(writer, source, entry, progress.counted(bytes));
        List<String> key = List.of(source.entry.key());
        boolean found =
            source.version != null
                ? source.version.read(key, write).getFirst()
                : session.read(key, lease, write).getFirst().isPresent();
        count += found ? 1 : 0;
      }
      if (manifest.isNeeded()) {
        metadata.put(ExportManifest.NAME, manifest.toJson());
      }
      writer.finish(metadata);
    } catch (UncheckedIOException e) {
      throw e.getCause();
    }
    progress.finish();
    return count;
  }

  private long expectedMetadataBytes() {
    long bytes = 0;
    for (Source source : sources) {
      Entry entry = source.entry;
      boolean listed =
          withManifest
              && (entry.pinned()
                  || entry.replicas() > 1
                  || !entry.kind().isTensor()
                  || entry.metadataSize() > 0);
      bytes +=
          3L * entry.metadataSize()
              + (listed ? MANIFEST_BYTES_PER_VALUE + 2L * source.name.length() : 0);
    }
    return bytes + MANIFEST_BYTES_PER_VALUE;
  }

  private boolean write(SafetensorsWriter writer, Source source, Entry entry, Payload bytes) {
    String note =
        new String(
            StoredValues.toArray(entry.key(), bytes.slice(entry.size(), entry.metadataSize())),
            StandardCharsets.UTF_8);
    Payload value = bytes.slice(0, entry.size());
    try {
      if (entry.kind().isTensor()) {
        TensorFormat.Header header = TensorFormat.headerOf(value);
        writer.add(
            source.name,
            header.dtype(),
            entry.kind() == Entry.Kind.SCALAR ? List.of() : header.shape(),
            header.elementsOf(value));
      } else {
        writer.add(source.name, DType.UINT8, List.of(value.size()), value);
      }
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    if (!note.isEmpty()) {
      JsonParser.parseString(note)
          .getAsJsonObject()
          .asMap()
          .forEach((name, text) -> metadata.putIfAbsent(name, text.getAsString()));
    }
    if (withManifest) {
      manifest.add(source.name, itemOf(source, entry, note));
    }
    return true;
  }

  private ExportManifest.Item itemOf(Source source, Entry entry, String note) {
    PublishedVersion version = source.version;
    return new ExportManifest.Item(
        source.key,
        entry.kind().isTensor() ? Entry.Kind.TENSOR : entry.kind(),
        version == null && entry.pinned(),
        entry.replicas(),
        version == null
            ? null
            : new VersionId(version.name().substring(prefix.length()), version.number()),
        note);
  }
}
