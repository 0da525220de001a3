package io.muster.formats.safetensors;

import com.google.gson.stream.JsonToken;
import io.muster.core.memory.Arenas;
import io.muster.formats.JsonFiles;
import io.muster.formats.UserFiles;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.TreeSet;
import java.util.stream.Stream;

/**
 * The tensors of a safetensors file, or of a model in several, mapped into memory until this is
 * closed.
 */
public final class SafetensorsReader implements AutoCloseable {
  private static final String SUFFIX = ".safetensors";
  private static final String INDEX_SUFFIX = SUFFIX + ".index.json";

  /**
   * A tensor in a file.
   *
   * @param elements read-only, and not always aligned
   */
  public record Mapped(TensorInfo info, MemorySegment elements) {}

  private final Arena arena = Arena.ofShared();
  private final Map<String, Mapped> tensors = new LinkedHashMap<>();
  private final Map<String, String> metadata = new LinkedHashMap<>();

  /**
   * Opens a file, an index file that names a model's shards, or a folder that has one of either.
   *
   * @throws IllegalArgumentException if any of the files is missing or not valid
   */
  public SafetensorsReader(Path path) throws IOException {
    try {
      Path file = Files.isDirectory(path) ? modelIn(path) : path;
      if (file.toString().toLowerCase(Locale.ROOT).endsWith(".json")) {
        openShards(file);
      } else {
        open(file).forEach(tensor -> tensors.put(tensor.info.name(), tensor));
      }
    } catch (IOException | RuntimeException e) {
      close();
      throw e;
    }
  }

  /** Returns the tensors, in the order of their files and offsets. */
  public List<Mapped> tensors() {
    return List.copyOf(tensors.values());
  }

  /** Returns the metadata. Where shards differ, the first has its way. */
  public Map<String, String> metadata() {
    return Collections.unmodifiableMap(metadata);
  }

  private static Path modelIn(Path folder) throws IOException {
    List<String> names;
    try (Stream<Path> files = Files.list(folder)) {
      // Names with a leading dot are unfinished downloads, or the resource forks that macOS leaves.
      names =
          files
              .map(file -> file.getFileName().toString())
              .filter(name -> !name.startsWith("."))
              .sorted()
              .toList();
    }
    List<String> indexes = names.stream().filter(name -> name.endsWith(INDEX_SUFFIX)).toList();
    List<String> found =
        indexes.isEmpty() ? names.stream().filter(name -> name.endsWith(SUFFIX)).toList() : indexes;
    if (found.size() != 1) {
      throw new IllegalArgumentException(
          "The folder %s has %s. Name one %s file, or one %s file."
              .formatted(
                  folder,
                  found.isEmpty() ? "no safetensors" : String.join(" and ", found),
                  SUFFIX,
                  INDEX_SUFFIX));
    }
    return folder.resolve(found.getFirst());
  }

  private List<Mapped> open(Path file) throws IOException {
    MemorySegment bytes = UserFiles.map(file, arena);
    SafetensorsHeader header = SafetensorsHeader.parse(file, bytes);
    header.metadata().forEach(metadata::putIfAbsent);
    return header.tensors().stream()
        .map(
            info ->
                new Mapped(
                    info, bytes.asSlice(header.dataAt() + info.begin(), info.end() - info.begin())))
        .toList();
  }

  /** Takes each tensor from the shard that the index names. One that it leaves out is taken too. */
  private void openShards(Path index) throws IOException {
    Map<String, String> shardOf = weightMapOf(index);
    for (String shard : new TreeSet<>(shardOf.values())) {
      for (Mapped tensor : open(shardFile(index, shard))) {
        String name = tensor.info.name();
        if (shardOf.getOrDefault(name, shard).equals(shard) && tensors.put(name, tensor) != null) {
          throw new IllegalArgumentException(
              "The tensor \"%s\" is in two shards, and %s does not say which is meant. Add it to the weight_map."
                  .formatted(name, index));
        }
      }
    }
    shardOf.forEach(
        (name, shard) -> {
          if (!tensors.containsKey(name)) {
            throw new IllegalArgumentException(
                "The tensor \"%s\" is not in %s, where %s says that it is. Fetch the model's files again, all of one revision."
                    .formatted(name, shard, index));
          }
        });
  }

  private static Map<String, String> weightMapOf(Path index) {
    Map<String, String> shardOf = new LinkedHashMap<>();
    JsonFiles.read(
        index,
        (member, json) -> {
          if (member.equals("weight_map") && json.peek() == JsonToken.BEGIN_OBJECT) {
            JsonFiles.readObject(
                index.toString(), json, (name, _) -> shardOf.put(name, json.nextString()));
          } else {
            json.skipValue();
          }
        });
    if (shardOf.isEmpty()) {
      throw new IllegalArgumentException(
          "%s has no weight_map that names each tensor's file. Give the model's %s file."
              .formatted(index, INDEX_SUFFIX));
    }
    return shardOf;
  }

  /**
   * A shard may be a link that leads elsewhere, as in Hugging Face's cache, but its name may not.
   */
  private static Path shardFile(Path index, String shard) {
    Path relative = Path.of(shard).normalize();
    if (relative.isAbsolute() || relative.startsWith("..")) {
      throw new IllegalArgumentException(
          "%s names the shard %s, which is outside its folder. Put the shards beside it."
              .formatted(index, shard));
    }
    Path file = index.resolveSibling(relative);
    if (!Files.exists(file)) {
      throw new IllegalArgumentException(
          "%s names the shard \"%s\", which is missing. Fetch it into that folder."
              .formatted(index, shard));
    }
    return file;
  }

  @Override
  public void close() {
    Arenas.close(arena);
  }
}
