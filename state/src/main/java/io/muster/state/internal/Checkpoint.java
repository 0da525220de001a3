package io.muster.state.internal;

import static java.util.Objects.requireNonNull;

import io.muster.core.DType;
import io.muster.core.Tensor;
import io.muster.formats.safetensors.SafetensorsReader;
import io.muster.formats.safetensors.SafetensorsWriter;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.foreign.MemorySegment;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.zip.CRC32C;
import org.jspecify.annotations.Nullable;

/**
 * A checkpoint that is open for reading: one safetensors file, whose metadata has the format's
 * version and the step.
 */
public final class Checkpoint implements AutoCloseable {
  private static final String VERSION_KEY = "muster.checkpoint";
  private static final String VERSION = "1";
  private static final String STEP_KEY = "muster.step";
  private static final String CHECKSUM_KEY = "muster.crc32c";

  /** Wider elements come first, which leaves every tensor aligned. */
  static final Comparator<Variable> FILE_ORDER =
      Comparator.comparingInt(each -> -each.spec().dtype().byteSize());

  private final SafetensorsReader reader;
  private final long step;
  private final Map<TensorSpec, MemorySegment> tensors = new LinkedHashMap<>();

  /** The tensors that every rank has whole. */
  private List<TensorSpec> replicated = List.of();

  private Checkpoint(Path file) throws IOException {
    if (Files.isDirectory(file)) {
      throw new IllegalArgumentException(
          file + " is a folder, and a checkpoint is one file. Name a file in it.");
    }
    reader = new SafetensorsReader(file);
    String version = reader.metadata().get(VERSION_KEY);
    String steps = reader.metadata().getOrDefault(STEP_KEY, "");
    if (!VERSION.equals(version) || !steps.matches("\\d{1,18}")) {
      close();
      throw new IllegalArgumentException(
          version == null || version.equals(VERSION)
              ? file
                  + " is a safetensors file, but not a checkpoint of Muster's. Name a file that it"
                  + " has saved."
              : "%s is a checkpoint of format %.20s, and this release reads format %s. Use a later release."
                  .formatted(file, version, VERSION));
    }
    step = Long.parseLong(steps);
    for (SafetensorsReader.Mapped each : reader.tensors()) {
      tensors.put(
          new TensorSpec(each.info().name(), each.info().dtype(), each.info().shape()),
          each.elements());
    }
  }

  /**
   * Writes a checkpoint. The file keeps what it had until the new one is whole. It also keeps a
   * later one that has come meanwhile, as happens when this rank is paused and the others go on.
   */
  static void write(Path file, long step, List<Variable> variables) throws IOException {
    Map<String, String> metadata =
        new TreeMap<>(
            Map.of(VERSION_KEY, VERSION, STEP_KEY, Long.toString(step), CHECKSUM_KEY, "00000000"));
    CRC32C checksum = new CRC32C();
    long stepBefore = stepIfReadable(file);
    List<String> names = variables.stream().map(each -> each.spec().name()).toList();
    try {
      Path folder = file.toAbsolutePath().getParent();
      if (folder != null && !Files.isDirectory(folder)) {
        Files.createDirectories(folder);
      }
      try (SafetensorsWriter writer =
          new SafetensorsWriter(file, names, 2L * metadata.toString().length())) {
        for (Variable variable : variables.stream().sorted(FILE_ORDER).toList()) {
          variable.read(
              tensor -> {
                add(writer, variable.spec(), tensor);
                TensorBytes.feed(tensor, checksum::update);
              });
        }
        metadata.put(CHECKSUM_KEY, textOf(checksum));
        writer.finish(
            metadata,
            () -> {
              long stepNow = stepIfReadable(file);
              return stepNow <= step || stepNow == stepBefore;
            });
      }
    } catch (UncheckedIOException e) {
      throw cannotSave(file, requireNonNull(e.getCause()));
    } catch (IOException e) {
      throw cannotSave(file, e);
    }
  }

  private static String textOf(CRC32C checksum) {
    return HexFormat.of().toHexDigits((int) checksum.getValue());
  }

  private boolean isIntact() {
    CRC32C checksum = new CRC32C();
    tensors
        .values()
        .forEach(bytes -> TensorBytes.feed(Tensor.wrap(bytes, DType.INT8), checksum::update));
    return reader.metadata().getOrDefault(CHECKSUM_KEY, textOf(checksum)).equals(textOf(checksum));
  }

  private static long stepIfReadable(Path file) {
    try {
      return Files.isRegularFile(file) ? stepOf(file) : -1;
    } catch (IOException | IllegalArgumentException noCheckpoint) {
      return -1;
    }
  }

  private static void add(SafetensorsWriter writer, TensorSpec spec, Tensor tensor) {
    try {
      writer.add(spec.name(), spec.dtype(), spec.shape(), TensorBytes.of(tensor));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static IOException cannotSave(Path file, IOException cause) {
    return new IOException(
        "Cannot save the checkpoint %s (%s). Any earlier one of that name is still whole."
            .formatted(file, cause),
        cause);
  }

  /** Returns the step of a checkpoint, or -1 if there is no such file. */
  public static long stepOf(Path file) throws IOException {
    try (Checkpoint checkpoint = Files.notExists(file) ? null : new Checkpoint(file)) {
      return checkpoint == null ? -1 : checkpoint.step;
    }
  }

  /**
   * Opens a checkpoint of this state and these shards. Returns null if there is no such file, and
   * throws if it has other tensors.
   */
  static @Nullable Checkpoint open(Path file, StateSource source, List<TensorSpec> shards)
      throws IOException {
    if (Files.notExists(file)) {
      return null;
    }
    Checkpoint checkpoint = new Checkpoint(file);
    List<TensorSpec> saved = List.copyOf(checkpoint.tensors.keySet());
    checkpoint.replicated = saved.stream().filter(spec -> !shards.contains(spec)).toList();
    List<TensorSpec> own =
        new ArrayList<>(Variable.specsOf(source.variablesToTake(checkpoint.replicated)));
    own.addAll(shards);
    String problem = TensorSpec.firstDifference(own, saved, "the file");
    if (problem != null) {
      checkpoint.close();
      throw new IllegalArgumentException(
          "%s is the checkpoint of another %s. %s Register the same tensors before you load it, or name another file."
              .formatted(file, source.noun(), problem));
    } else if (!checkpoint.isIntact()) {
      checkpoint.close();
      throw new IOException(
          "%s is damaged: its tensors do not match its checksum. Use an earlier copy. If you have edited it, remove %s from its metadata."
              .formatted(file, CHECKSUM_KEY));
    }
    return checkpoint;
  }

  long step() {
    return step;
  }

  MemorySegment bytesOf(TensorSpec spec) {
    return requireNonNull(tensors.get(spec));
  }

  void readInto(StateSource source) {
    for (Variable variable : source.variablesToTake(replicated)) {
      variable.write(tensor -> TensorBytes.write(bytesOf(variable.spec()), tensor));
    }
    source.onTaken(replicated);
  }

  @Override
  public void close() {
    reader.close();
  }
}
