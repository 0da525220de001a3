package io.muster.formats.safetensors;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.core.DType;
import io.muster.formats.Payload;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.lang.foreign.ValueLayout;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class SafetensorsTest {
  @TempDir Path folder;

  /**
   * Writes a file whose header has single quotes for double ones, and whose data count up from
   * zero.
   */
  private Path file(String name, String header, int dataBytes) throws IOException {
    byte[] text = header.replace('\'', '"').getBytes(StandardCharsets.UTF_8);
    ByteBuffer bytes =
        ByteBuffer.allocate(8 + text.length + dataBytes).order(ByteOrder.LITTLE_ENDIAN);
    bytes.putLong(text.length).put(text);
    IntStream.range(0, dataBytes).forEach(i -> bytes.put((byte) i));
    return Files.write(folder.resolve(name), bytes.array());
  }

  private static String tensor(String name, String dtype, String shape, long begin, long end) {
    return "'%s':{'dtype':'%s','shape':[%s],'data_offsets':[%d,%d]}"
        .formatted(name, dtype, shape, begin, end);
  }

  private static List<String> contents(Path path) throws IOException {
    try (SafetensorsReader reader = new SafetensorsReader(path)) {
      return Stream.concat(
              reader.tensors().stream()
                  .map(
                      each ->
                          "%s %s%s %s"
                              .formatted(
                                  each.info().name(),
                                  each.info().dtype(),
                                  each.info().shape(),
                                  HexFormat.of()
                                      .formatHex(each.elements().toArray(ValueLayout.JAVA_BYTE)))),
              Stream.of(reader.metadata().toString()))
          .toList();
    }
  }

  private static void assertRefused(Path path, String... parts) {
    assertThatThrownBy(() -> contents(path))
        .isInstanceOf(IllegalArgumentException.class)
        .hasMessageContainingAll(parts);
  }

  @Test
  void scalarsAndEmptyAndUnalignedTensorsAreRead() throws IOException {
    String header =
        String.join(
            ",",
            tensor("重み😀", "F32", "1,1", 1, 5),
            tensor("none", "I64", "0,3", 1, 1),
            tensor("flag", "BOOL", "", 0, 1),
            "'__metadata__':{'format':'pt'}");
    assertThat(contents(file("a", "{" + header + "}  ", 5)))
        .containsExactly(
            "flag BOOL[] 00", "none INT64[0, 3] ", "重み😀 FLOAT32[1, 1] 01020304", "{format=pt}");
    assertThat(contents(file("b", "{'__metadata__':null}", 0))).containsExactly("{}");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "F32 | 2 | 4 | 12 | 11 | is truncated: the file lacks 1 bytes",
        "F32 | 2 | 2 | 10 | 10 | overlaps \"a\"",
        "F32 | 2 | 6 | 14 | 14 | gap of 2 bytes",
        "F32 | 2 | 4 | 12 | 13 | 1 bytes after its last tensor",
        "F32 | 3 | 4 | 12 | 12 | takes 12 bytes",
        "F32 | -2 | 4 | 12 | 12 | impossible shape",
        "F32 | 4611686018427387904,4 | 4 | 4 | 4 | impossible shape",
        "F32 | 2.5 | 4 | 12 | 12 | a shape of whole numbers",
        "F8_E8M0 | 8 | 4 | 12 | 12 | F8_E8M0, which Muster lacks"
      })
  void aFaultyTensorIsNamed(
      String dtype, String shape, long begin, long end, int dataBytes, String problem)
      throws IOException {
    assertRefused(
        file(
            "bad",
            "{" + tensor("a", "I32", "1", 0, 4) + "," + tensor("b", dtype, shape, begin, end) + "}",
            dataBytes),
        "\"b\"",
        problem);
  }

  @Test
  void aFaultyFileIsRefused() throws IOException {
    assertRefused(
        file(
            "twice",
            "{" + tensor("a", "U8", "0", 0, 0) + "," + tensor("a", "U8", "0", 0, 0) + "}",
            0),
        "a twice");
    assertRefused(file("broken", "{'a':{'dtype'", 0), "not one JSON object");
    assertRefused(
        Files.writeString(folder.resolve("pointer"), "version https://git-lfs.example/spec/v1"),
        "Git LFS");
    assertRefused(Files.writeString(folder.resolve("empty"), ""), "not a safetensors file");
    assertRefused(
        Files.writeString(folder.resolve("huge"), "\0\0\0\0\1\0\0\0{}"),
        "header of 4294967296 bytes");
    assertRefused(Files.writeString(folder.resolve("cut"), "\20\0\0\0\0\0\0\0{}"), "is truncated");
    assertRefused(folder.resolve("missing"), "There is no file");
  }

  @Test
  void aFileAbove2GibIsMapped() throws IOException {
    long size = 5L << 30;
    Path path =
        file(
            "large",
            "{"
                + tensor("large", "U8", "" + size, 0, size)
                + ","
                + tensor("last", "U8", "1", size, size + 1)
                + "}",
            0);
    try (RandomAccessFile sparse = new RandomAccessFile(path.toFile(), "rw")) {
      sparse.seek(sparse.length() + size);
      sparse.write(42);
    }
    try (SafetensorsReader reader = new SafetensorsReader(path)) {
      assertThat(reader.tensors().getFirst().elements().byteSize()).isEqualTo(size);
      assertThat(reader.tensors().getLast().elements().toArray(ValueLayout.JAVA_BYTE))
          .containsExactly(42);
    }
  }

  private Path index(String weightMap) throws IOException {
    return Files.writeString(
        folder.resolve("model.safetensors.index.json"),
        ("\ufeff{'metadata': {'total_size': 3},\r\n'weight_map': {" + weightMap + "}}")
            .replace('\'', '"'));
  }

  @Test
  void shardsAreFoundThroughTheirIndex() throws IOException {
    file("1.safetensors", "{" + tensor("a", "U8", "1", 0, 1) + "}", 1);
    file("2.safetensors", "{" + tensor("b", "U8", "2", 0, 2) + "}", 2);
    assertRefused(folder, "1.safetensors and 2.safetensors");
    assertThat(contents(index("'b': '2.safetensors', 'a': '1.safetensors'")))
        .containsExactly("a UINT8[1] 00", "b UINT8[2] 0001", "{}")
        .isEqualTo(contents(folder));
    assertRefused(index("'b': '1.safetensors'"), "\"b\" is not in 1.safetensors");
    assertRefused(index("'a': '3.safetensors'"), "3.safetensors", "missing");
    assertRefused(index("'a': '../1.safetensors'"), "outside its folder");
    assertRefused(index(""), "no weight_map");
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 10_000})
  void whatIsWrittenIsReadWhetherOrNotItsHeaderFits(int metadataChars) throws IOException {
    Path path = folder.resolve("out");
    byte[] large = new byte[(5 << 20) / 2];
    new Random(1).nextBytes(large);
    String text = "\"\n" + "x".repeat(metadataChars);
    try (SafetensorsWriter writer = new SafetensorsWriter(path, List.of("é", "large"), 32)) {
      writer.add("é", DType.INT16, List.of(), Payload.of(new byte[] {1, 2}));
      writer.add("large", DType.UINT8, List.of((long) large.length), Payload.of(large));
      assertThat(path).doesNotExist();
      writer.finish(Map.of("note", text));
    }
    assertThat(
            contents(path)
                .equals(
                    List.of(
                        "é INT16[] 0102",
                        "large UINT8[2621440] " + HexFormat.of().formatHex(large),
                        "{note=" + text + "}")))
        .isTrue();
  }

  @Test
  void anUnfinishedFileLeavesTheOldOne() throws IOException {
    Path path = Files.writeString(folder.resolve("out"), "old");
    try (SafetensorsWriter writer = new SafetensorsWriter(path, List.of("a"), 0)) {
      writer.add("a", DType.UINT8, List.of(1L), Payload.of(new byte[1]));
    }
    assertThat(path).hasContent("old");
    assertThat(folder.toFile().list()).containsExactly("out");
  }
}
