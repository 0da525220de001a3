package io.muster.store;

import com.google.gson.JsonObject;
import io.muster.core.internal.Log;
import io.muster.formats.Payload;
import io.muster.formats.safetensors.SafetensorsReader;
import io.muster.formats.safetensors.TensorInfo;
import io.muster.store.client.NewValue;
import io.muster.store.client.WriteOptions;
import io.muster.store.format.TensorFormat;
import io.muster.store.index.Entry;
import io.muster.store.index.Index;
import io.muster.store.index.VersionId;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * One import of a safetensors file. It checks all of the file before it stores anything.
 *
 * <p>The file's metadata is kept with its first tensor, from which an export takes it again.
 */
final class FileImport {
  private final StoreSession session;
  private final WriteOptions options;
  private final Path file;
  private final List<SafetensorsReader.Mapped> tensors;
  private final ExportManifest manifest;

  /**
   * The metadata for the first tensor, as JSON. It is empty if the manifest says which tensors had
   * any.
   */
  private final String metadata;

  private final int nodes;
  private final TransferProgress progress;

  FileImport(
      StoreSession session,
      WriteOptions options,
      StoreFiles.Progress listener,
      Path file,
      SafetensorsReader reader) {
    this.session = session;
    this.options = options;
    this.file = file;
    tensors = reader.tensors();
    manifest = ExportManifest.of(file, reader.metadata());
    JsonObject own = new JsonObject();
    reader.metadata().forEach(own::addProperty);
    metadata = own.isEmpty() || own.has(ExportManifest.NAME) ? "" : own.toString();
    nodes =
        session.call(
            client -> {
              client.nodes().refresh();
              return client.nodes().staying().size();
            });
    progress =
        new TransferProgress(
            listener,
            tensors.stream()
                .mapToLong(each -> each.elements().byteSize() * copiesOf(itemOf(each)))
                .sum());
  }

  private ExportManifest.Item itemOf(SafetensorsReader.Mapped tensor) {
    return manifest.itemOf(tensor.info().name());
  }

  /**
   * A store that is being restarted may not have all its nodes yet. Repair makes the other copies.
   */
  private int copiesOf(ExportManifest.Item item) {
    return Math.max(options.replicas(), Math.min(item.replicas(), nodes));
  }

  private NewValue valueOf(SafetensorsReader.Mapped tensor, String key) {
    TensorInfo info = tensor.info();
    ExportManifest.Item item = itemOf(tensor);
    try {
      KeyChecks.check(key);
    } catch (IllegalArgumentException e) {
      throw new IllegalArgumentException(
          "The tensor \"%.80s\" in %s cannot be stored. %s"
              .formatted(info.name(), file, e.getMessage()),
          e);
    }
    boolean isScalar = item.kind().isTensor() && info.shape().isEmpty();
    Payload bytes = progress.counted(Payload.of(tensor.elements()));
    if (item.kind().isTensor()) {
      bytes = TensorFormat.encode(info.dtype(), isScalar ? new long[] {1} : info.extents(), bytes);
    }
    byte[] note =
        (item.metadata().isEmpty() && tensor.info().equals(tensors.getFirst().info())
                ? metadata
                : item.metadata())
            .getBytes(StandardCharsets.UTF_8);
    Entry entry =
        new Entry(
            key,
            isScalar ? Entry.Kind.SCALAR : item.kind(),
            bytes.size(),
            note.length,
            Math.max(options.replicas(), item.replicas()),
            options.pinned() || item.pinned(),
            List.of());
    return new NewValue(
        entry,
        note.length == 0 ? bytes : Payload.join(List.of(bytes, Payload.of(note))),
        copiesOf(item));
  }

  /** Stores the tensors under keys, and publishes those that an export had from versions. */
  long asKeys(String prefix) {
    List<NewValue> keyed = new ArrayList<>();
    Map<VersionId, List<NewValue>> versions = new LinkedHashMap<>();
    for (SafetensorsReader.Mapped tensor : tensors) {
      ExportManifest.Item item = itemOf(tensor);
      VersionId version = item.version();
      if (version == null) {
        keyed.add(valueOf(tensor, prefix + item.key()));
      } else {
        versions
            .computeIfAbsent(
                new VersionId(KeyChecks.check(prefix + version.name()), version.number()),
                _ -> new ArrayList<>())
            .add(valueOf(tensor, item.key()));
      }
    }
    checkDistinct(keyed);
    versions.values().forEach(FileImport::checkDistinct);
    versions.forEach((id, values) -> session.publish(id.name(), id.number(), values));
    for (int from = 0; from < keyed.size(); from += Entry.MAX_BATCH) {
      List<NewValue> batch = keyed.subList(from, Math.min(from + Entry.MAX_BATCH, keyed.size()));
      var _ = session.call(client -> client.writer().putAll(batch, true));
    }
    if (keyed.size() > Entry.MAX_BATCH
        && session.lookUp(keysOf(keyed), Index.NO_USE).stream().anyMatch(Objects::isNull)) {
      throw new StoreFullException(
          "Values of "
              + file
              + " were evicted before all had been imported. Add memory, and import it again.");
    }
    finish();
    return tensors.size();
  }

  /** Publishes the tensors as one version, and returns its number. */
  long asVersion(String name) {
    List<NewValue> values = new ArrayList<>();
    for (SafetensorsReader.Mapped tensor : tensors) {
      StoreOptions.require(
          itemOf(tensor).kind().isTensor(),
          "\"%s\" in %s was not a tensor in its store, so it cannot be published. Import the file as keys."
              .formatted(tensor.info().name(), file));
      values.add(valueOf(tensor, tensor.info().name()));
    }
    long number = session.publish(name, 1, values);
    finish();
    return number;
  }

  private static List<String> keysOf(List<NewValue> values) {
    return values.stream().map(value -> value.entry().key()).toList();
  }

  private static void checkDistinct(List<NewValue> values) {
    KeyChecks.checkDistinct(keysOf(values));
  }

  private void finish() {
    progress.finish();
    if (tensors.stream().anyMatch(tensor -> itemOf(tensor).replicas() > nodes)) {
      Log.warn(
          "Values of %s had more replicas than the store's %d nodes. They get the others as nodes join."
              .formatted(file, nodes));
    }
  }
}
