package io.muster.store;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.muster.store.index.Entry;
import io.muster.store.index.VersionId;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.Locale;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * What an exported file records beyond its tensors, so that importing it gives the same store. It
 * is a JSON text in the file's metadata, and lists only the values that need it. Users keep these
 * files, so every later release must read this version.
 */
final class ExportManifest {
  /** Its name in the file's metadata. */
  static final String NAME = "muster.store";

  private static final int VERSION = 1;

  /**
   * How one tensor of the file was kept.
   *
   * @param key its key without the export's prefix, or its name in its version
   * @param kind for bytes and rows, the tensor is their bytes
   * @param version the published version that it belongs to, if any
   * @param metadata that of the file which it was imported from, as JSON; or empty
   */
  record Item(
      String key,
      Entry.Kind kind,
      boolean pinned,
      int replicas,
      @Nullable VersionId version,
      String metadata) {
    /** Returns the item that a tensor has if the manifest does not list it. */
    static Item plain(String name) {
      return new Item(name, Entry.Kind.TENSOR, false, 1, null, "");
    }

    private boolean isPlainButForMetadata(String name) {
      return new Item(key, kind, pinned, replicas, version, "").equals(plain(name));
    }
  }

  /** By the names of the tensors in the file. */
  private final Map<String, Item> items = new LinkedHashMap<>();

  void add(String name, Item item) {
    if (!item.equals(Item.plain(name))) {
      items.put(name, item);
    }
  }

  Item itemOf(String name) {
    return items.getOrDefault(name, Item.plain(name));
  }

  /** Returns whether it says anything that a plain import would not find in the file. */
  boolean isNeeded() {
    return items.size() > 1
        || items.entrySet().stream()
            .anyMatch(each -> !each.getValue().isPlainButForMetadata(each.getKey()));
  }

  String toJson() {
    JsonObject values = new JsonObject();
    items.forEach((name, item) -> values.add(name, toJson(name, item)));
    JsonObject all = new JsonObject();
    all.addProperty("version", VERSION);
    all.add("values", values);
    return all.toString();
  }

  private static JsonObject toJson(String name, Item item) {
    JsonObject json = new JsonObject();
    json.addProperty("key", item.key.equals(name) ? null : item.key);
    json.addProperty(
        "kind", item.kind.isTensor() ? null : item.kind.name().toLowerCase(Locale.ROOT));
    json.addProperty("pinned", item.pinned ? Boolean.TRUE : null);
    json.addProperty("replicas", item.replicas == 1 ? null : Integer.valueOf(item.replicas));
    json.addProperty("metadata", item.metadata.isEmpty() ? null : item.metadata);
    if (item.version != null) {
      json.addProperty("published", item.version.name());
      json.addProperty("number", item.version.number());
    }
    json.asMap().values().removeIf(JsonElement::isJsonNull);
    return json;
  }

  /** Reads the manifest in a file's metadata. It is empty if there is none. */
  static ExportManifest of(Path file, Map<String, String> metadata) {
    ExportManifest manifest = new ExportManifest();
    String text = metadata.get(NAME);
    int version = VERSION;
    try {
      JsonObject all = text == null ? null : JsonParser.parseString(text).getAsJsonObject();
      if (all != null && (version = all.get("version").getAsInt()) == VERSION) {
        all.getAsJsonObject("values")
            .asMap()
            .forEach((name, json) -> manifest.add(name, itemOf(name, json.getAsJsonObject())));
      }
    } catch (RuntimeException e) {
      throw new IllegalArgumentException(
          "The metadata \"%s\" in %s is damaged. Export the store again.".formatted(NAME, file), e);
    }
    StoreOptions.require(
        version == VERSION,
        "%s was exported in format %d, and this Muster reads %d. Import it with a later release."
            .formatted(file, version, VERSION));
    return manifest;
  }

  private static Item itemOf(String name, JsonObject json) {
    return new Item(
        json.has("key") ? json.get("key").getAsString() : name,
        json.has("kind")
            ? Entry.Kind.valueOf(json.get("kind").getAsString().toUpperCase(Locale.ROOT))
            : Entry.Kind.TENSOR,
        json.has("pinned") && json.get("pinned").getAsBoolean(),
        json.has("replicas") ? StoreOptions.checkReplicas(json.get("replicas").getAsInt()) : 1,
        json.has("published")
            ? new VersionId(json.get("published").getAsString(), json.get("number").getAsLong())
            : null,
        json.has("metadata") ? json.get("metadata").getAsString() : "");
  }
}
