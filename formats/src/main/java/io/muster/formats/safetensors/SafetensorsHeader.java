package io.muster.formats.safetensors;

import com.google.gson.stream.JsonReader;
import com.google.gson.stream.JsonToken;
import io.muster.core.DType;
import io.muster.core.internal.Sizes;
import io.muster.core.memory.Tensors;
import io.muster.formats.JsonFiles;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/**
 * The header of one file, checked against the file's length.
 *
 * @param tensors in the order of their elements
 * @param dataAt where in the file the header ends
 */
record SafetensorsHeader(List<TensorInfo> tensors, Map<String, String> metadata, long dataAt) {
  private static final int MAX_DIMENSIONS = 64;

  /**
   * Throws {@link IllegalArgumentException}, naming any tensor at fault, if the file is not valid.
   */
  static SafetensorsHeader parse(Path file, MemorySegment bytes) throws IOException {
    MemorySegment text = textOf(file, bytes);
    String source = "The header of " + file;
    List<TensorInfo> tensors = new ArrayList<>();
    Map<String, String> metadata = new LinkedHashMap<>();
    JsonFiles.read(
        source,
        new InputStreamReader(
            new ByteArrayInputStream(text.toArray(ValueLayout.JAVA_BYTE)),
            StandardCharsets.UTF_8.newDecoder()),
        (name, json) -> {
          if (!name.equals(TensorInfo.METADATA)) {
            tensors.add(readTensor(file, name, json));
          } else if (json.peek() == JsonToken.NULL) {
            json.nextNull();
          } else {
            JsonFiles.readObject(source, json, (key, _) -> metadata.put(key, json.nextString()));
          }
        });
    tensors.sort(Comparator.comparingLong(TensorInfo::begin).thenComparingLong(TensorInfo::end));
    long dataAt = Long.BYTES + text.byteSize();
    checkOffsets(file, tensors, bytes.byteSize() - dataAt);
    return new SafetensorsHeader(tensors, metadata, dataAt);
  }

  private static MemorySegment textOf(Path file, MemorySegment bytes) {
    if (bytes.byteSize() <= Long.BYTES || bytes.get(ValueLayout.JAVA_BYTE, Long.BYTES) != '{') {
      throw new IllegalArgumentException(
          "%s, of %s, is not a safetensors file. If it is a Git LFS pointer or a failed download, fetch it again. If it is a PyTorch checkpoint, convert it."
              .formatted(file, Sizes.format(bytes.byteSize())));
    }
    long length = bytes.get(TensorInfo.HEADER_LENGTH, 0);
    if (length < 0 || length > TensorInfo.MAX_HEADER_BYTES) {
      throw new IllegalArgumentException(
          "%s claims a header of %s bytes, and the limit is %d. It is damaged, or not a safetensors file."
              .formatted(file, Long.toUnsignedString(length), TensorInfo.MAX_HEADER_BYTES));
    }
    if (length > bytes.byteSize() - Long.BYTES) {
      throw new IllegalArgumentException(
          "%s is truncated: it has %d bytes, and its header alone takes %d. Fetch it again."
              .formatted(file, bytes.byteSize(), length));
    }
    return bytes.asSlice(Long.BYTES, length);
  }

  private static IllegalArgumentException refusal(Path file, String name, String problem) {
    return new IllegalArgumentException(
        "The tensor \"%s\" in %s %s.".formatted(name, file, problem));
  }

  private static TensorInfo readTensor(Path file, String name, JsonReader json) throws IOException {
    List<String> code = new ArrayList<>();
    Map<String, List<Long>> numbers = new HashMap<>();
    try {
      JsonFiles.readObject(
          "The tensor \"%s\" in %s".formatted(name, file),
          json,
          (field, _) -> {
            switch (field) {
              case "dtype" -> code.add(json.nextString());
              case "shape", "data_offsets" -> numbers.put(field, readNumbers(file, name, json));
              default -> json.skipValue();
            }
          });
    } catch (IllegalStateException | NumberFormatException wrongType) {
      code.clear();
    }
    List<Long> shape = numbers.get("shape");
    List<Long> offsets = numbers.getOrDefault("data_offsets", List.of());
    if (code.isEmpty() || shape == null || offsets.size() != 2) {
      throw refusal(
          file,
          name,
          "needs a dtype, a shape of whole numbers, and two data_offsets. The file is damaged");
    }
    TensorInfo tensor =
        new TensorInfo(
            name,
            dtypeOf(file, name, code.getFirst()),
            shape,
            offsets.getFirst(),
            offsets.getLast());
    checkSize(file, tensor);
    return tensor;
  }

  private static List<Long> readNumbers(Path file, String name, JsonReader json)
      throws IOException {
    List<Long> numbers = new ArrayList<>();
    for (json.beginArray(); json.hasNext(); numbers.add(json.nextLong())) {
      if (numbers.size() == MAX_DIMENSIONS) {
        throw refusal(file, name, "has more than " + MAX_DIMENSIONS + " dimensions. Reshape it");
      }
    }
    json.endArray();
    return List.copyOf(numbers);
  }

  private static DType dtypeOf(Path file, String name, String code) {
    for (DType dtype : DType.values()) {
      if (TensorInfo.codeOf(dtype).equals(code)) {
        return dtype;
      }
    }
    throw refusal(
        file,
        name,
        "has the dtype %.20s, which Muster lacks. Convert it to one of %s"
            .formatted(code, Stream.of(DType.values()).map(TensorInfo::codeOf).toList()));
  }

  private static void checkSize(Path file, TensorInfo tensor) {
    long bytes;
    try {
      bytes = Tensors.byteSizeOf(tensor.dtype(), tensor.extents());
    } catch (IllegalArgumentException e) {
      throw refusal(
          file,
          tensor.name(),
          "has the impossible shape " + tensor.shape() + ". The file is damaged");
    }
    if (tensor.begin() < 0
        || tensor.end() < tensor.begin()
        || tensor.end() - tensor.begin() != bytes) {
      throw refusal(
          file,
          tensor.name(),
          "takes %d bytes as %s%s, but has the offsets %d to %d. The file is damaged"
              .formatted(bytes, tensor.dtype(), tensor.shape(), tensor.begin(), tensor.end()));
    }
  }

  /** The format allows no byte that belongs to two tensors, or to none. */
  private static void checkOffsets(Path file, List<TensorInfo> tensors, long dataBytes) {
    long end = 0;
    String previous = "";
    for (TensorInfo tensor : tensors) {
      if (tensor.begin() != end) {
        String problem =
            tensor.begin() < end
                ? "overlaps \"" + previous + "\""
                : "follows a gap of %d bytes".formatted(tensor.begin() - end);
        throw refusal(file, tensor.name(), problem + ". The file is damaged");
      }
      if (tensor.end() > dataBytes) {
        throw refusal(
            file,
            tensor.name(),
            "is truncated: the file lacks %d bytes. Fetch it again"
                .formatted(tensors.getLast().end() - dataBytes));
      }
      end = tensor.end();
      previous = tensor.name();
    }
    if (end < dataBytes) {
      throw new IllegalArgumentException(
          "%s has %d bytes after its last tensor, \"%s\". The file is damaged."
              .formatted(file, dataBytes - end, previous));
    }
  }
}
