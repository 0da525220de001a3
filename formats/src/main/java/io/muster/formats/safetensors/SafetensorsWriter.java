package io.muster.formats.safetensors;

import com.google.gson.stream.JsonWriter;
import io.muster.core.DType;
import io.muster.core.memory.Tensors;
import io.muster.formats.Payload;
import io.muster.formats.PendingFile;
import java.io.IOException;
import java.io.StringWriter;
import java.lang.foreign.MemorySegment;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BooleanSupplier;

/**
 * Writes a safetensors file one tensor at a time, so that no more than one need exist at once. The
 * file appears when it is finished. Not thread-safe.
 *
 * <p>The header is written last, into room that was left for it. Tensors are aligned if those with
 * wider elements are added first.
 */
public final class SafetensorsWriter implements AutoCloseable {
  /** What the header usually needs for a tensor, beside its name. */
  private static final int BYTES_PER_TENSOR = 96;

  private final Path path;
  private final PendingFile file;
  private final Map<String, TensorInfo> tensors = new LinkedHashMap<>();
  private final long headerRoom;
  private long dataBytes;

  /**
   * Starts a file. The names and the length of the metadata are only expected: if the header turns
   * out longer, {@link #finish} has to move the tensors.
   */
  public SafetensorsWriter(Path path, Collection<String> names, long metadataBytes)
      throws IOException {
    this.path = path;
    long expected =
        names.stream()
                .mapToLong(name -> name.getBytes(StandardCharsets.UTF_8).length + BYTES_PER_TENSOR)
                .sum()
            + metadataBytes;
    headerRoom = padded(Math.min(expected, TensorInfo.MAX_HEADER_BYTES));
    file = new PendingFile(path);
  }

  private static long padded(long bytes) {
    return Math.ceilDiv(bytes, Long.BYTES) * Long.BYTES;
  }

  /** Adds a tensor. If reading its elements throws, the file is as it was. */
  public void add(String name, DType dtype, List<Long> shape, Payload elements) throws IOException {
    TensorInfo info = new TensorInfo(name, dtype, shape, dataBytes, dataBytes + elements.size());
    assert elements.size() == Tensors.byteSizeOf(dtype, info.extents()) : info;
    if (name.equals(TensorInfo.METADATA) || tensors.containsKey(name)) {
      throw new IllegalArgumentException(
          "The name \"%s\" is taken in %s. Rename the tensor.".formatted(name, path));
    }
    file.write(Long.BYTES + headerRoom + dataBytes, elements);
    tensors.put(name, info);
    dataBytes = info.end();
  }

  public void finish(Map<String, String> metadata) throws IOException {
    finish(metadata, () -> true);
  }

  /** Finishes the file, unless it is no longer wanted just before it would take its name. */
  public void finish(Map<String, String> metadata, BooleanSupplier isWanted) throws IOException {
    byte[] text = headerOf(metadata).getBytes(StandardCharsets.UTF_8);
    if (text.length > TensorInfo.MAX_HEADER_BYTES) {
      throw new IllegalArgumentException(
          "The header of %s would take %d bytes for its %d tensors, and the limit is %d. Write them to several files."
              .formatted(path, text.length, tensors.size(), TensorInfo.MAX_HEADER_BYTES));
    }
    long length = Math.max(headerRoom, padded(text.length));
    if (length > headerRoom) {
      file.moveUp(Long.BYTES + headerRoom, dataBytes, length - headerRoom);
    }
    MemorySegment header =
        MemorySegment.ofArray(new byte[Long.BYTES + (int) length]).fill((byte) ' ');
    header.set(TensorInfo.HEADER_LENGTH, 0, length);
    header.asSlice(Long.BYTES).copyFrom(MemorySegment.ofArray(text));
    file.write(0, Payload.of(header));
    file.commit(header.byteSize() + dataBytes, isWanted);
  }

  private String headerOf(Map<String, String> metadata) throws IOException {
    StringWriter text = new StringWriter();
    JsonWriter json = new JsonWriter(text).beginObject();
    if (!metadata.isEmpty()) {
      json.name(TensorInfo.METADATA).beginObject();
      for (Map.Entry<String, String> each : metadata.entrySet()) {
        json.name(each.getKey()).value(each.getValue());
      }
      json.endObject();
    }
    for (TensorInfo tensor : tensors.values()) {
      json.name(tensor.name())
          .beginObject()
          .name("dtype")
          .value(TensorInfo.codeOf(tensor.dtype()))
          .name("shape")
          .beginArray();
      for (long extent : tensor.shape()) {
        json.value(extent);
      }
      json.endArray()
          .name("data_offsets")
          .beginArray()
          .value(tensor.begin())
          .value(tensor.end())
          .endArray()
          .endObject();
    }
    json.endObject();
    return text.toString();
  }

  /** Removes the file, unless it has been finished. */
  @Override
  public void close() throws IOException {
    file.close();
  }
}
