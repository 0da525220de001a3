package io.muster.tests.store;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.core.DType;
import io.muster.core.Tensor;
import io.muster.store.PublishedVersion;
import io.muster.store.StoreOptions;
import io.muster.store.TensorStore;
import io.muster.tests.Fixtures;
import io.muster.tests.Shell;
import java.lang.foreign.ValueLayout;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** {@code muster store}, as a shell script would use it. */
class StoreCommandTest {
  @TempDir Path folder;
  private final TensorStore store =
      TensorStore.embedded(StoreOptions.builder().lease(Duration.ZERO).build());

  @AfterEach
  void close() {
    store.close();
  }

  /** Runs a script in which {@code store} is the command. */
  private String sh(String script) throws Exception {
    Path file =
        Files.writeString(
            folder.resolve("script"), "store() { \"$MUSTER\" store \"$@\"; }\n" + script);
    Map<String, String> variables =
        Map.of(
            "MUSTER",
            Shell.MUSTER,
            "MUSTER_STORE_ADDRESSES",
            store.addresses(),
            "LC_ALL",
            "C.UTF-8");
    try (Shell shell = new Shell(folder, variables, "sh", "-e", file.toString())) {
      return shell.finish(0);
    }
  }

  @Test
  void valuesArePutListedReadAndRemoved() throws Exception {
    store.put("a\nb", new byte[0]);
    assertThat(
            sh(
                """
                echo hello | store put 鍵
                store put 鍵 script || echo refused
                store ls -l
                store get 鍵
                store rm 鍵 none || echo failed
                """))
        .isEqualTo(
            """
            muster: "鍵" has a value already. Add --replace to replace it.
            refused
            0\t"a\\u000ab"
            6\t鍵
            hello
            muster: The store has nothing under "none". `muster store ls` lists its keys, and with --published its versions.
            failed
            """);
    assertThat(store.keys("")).containsExactly("a\nb");
  }

  @Test
  void mistakesAreNamedAndRemoveNothing() throws Exception {
    store.put("large", new byte[1 << 20]);
    store.publish("model", Map.of("w", Tensor.of(new int[1])));
    assertThat(
            sh(
                """
                store rm --prefix "$UNSET" || echo "status $?"
                store get model || true
                store put key . || true
                store get "$(printf 'a\\tb')" || true
                { store get large || echo "status $?" >&2; } | head -c 1 > /dev/null
                """))
        .containsSubsequence(
            "none of them empty",
            "status 2",
            "\"model\" is a published name",
            ". is a folder",
            "nothing under \"a\\u0009b\".",
            "its versions.\nstatus 141");
    assertThat(store.keys("")).containsExactly("large");
    assertThat(sh("store rm --all; store ls --published")).isEqualTo("1\tmodel\n");
    assertThat(store.keys("")).isEmpty();
  }

  @Test
  void aFileThatIsRefusedChangesNothing() throws Exception {
    store.putTensor(List.of("a", "b"), List.of(Tensor.of(new int[100]), Tensor.of(new int[100])));
    assertThat(
            sh(
                "store export all; head -c -1 all > cut; store import cut --prefix new/ || echo"
                    + " failed"))
        .contains("Exported 2 values.", "muster: The tensor \"b\" in cut is truncated", "failed");
    assertThat(store.stats().keys()).isEqualTo(2);
  }

  /** The first release's export, which every later one must read. */
  @Test
  void anExportOfFormat1IsReadWhole() throws Exception {
    Path sample = Fixtures.CHECKOUT.resolve("tests/src/test/resources/compatibility/export-v1.txt");
    String hex =
        Files.readAllLines(sample).stream()
            .filter(line -> !line.startsWith("#"))
            .collect(Collectors.joining());
    store.files().importKeys(Files.write(folder.resolve("v1"), HexFormat.of().parseHex(hex)), "");
    assertThat(store.get("bytes").orElseThrow()).containsExactly(1, 2, 3);
    assertThat(store.getTensor("tensor").orElseThrow().getDouble(1)).isEqualTo(2.5);
    assertThat(store.getRows("rows"))
        .contains(
            List.of(Map.of("a", 1, "s", List.of(Map.of("t", "x"))), Map.of("b", List.of(1L, 2L))));
    try (PublishedVersion version = store.awaitVersion("model", 1, Duration.ZERO).orElseThrow()) {
      assertThat(version.get("w").getLong(0)).isEqualTo(7);
    }
  }

  @Test
  void theSafetensorsPackageReadsAndWritesTheSameBits() throws Exception {
    String script =
        Fixtures.safetensorsPython()
            + " "
            + Fixtures.CHECKOUT
                .resolve("tests/src/test/python/safetensors_peer.py")
                .toAbsolutePath();
    assertThat(
            sh(
                """
                %1$s write model
                store import model --prefix m/
                store import model/model.safetensors.index.json --publish m
                store export keys.safetensors --prefix m/
                store export version.safetensors --published m
                %1$s check keys.safetensors version.safetensors
                """
                    .formatted(script)))
        .contains("2 files match");
    assertThat(store.keys("m/all/").map(key -> store.getTensor(key).orElseThrow()))
        .allMatch(
            tensor ->
                tensor.dtype() == DType.BOOL
                    || tensor.segment().get(ValueLayout.JAVA_BYTE, 5) == 5 * 17)
        .map(Tensor::dtype)
        .containsExactlyInAnyOrder(DType.values());
  }
}
