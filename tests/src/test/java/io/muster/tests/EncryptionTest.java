package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.GroupOptions;
import io.muster.ProcessGroup;
import io.muster.core.ReduceOp;
import io.muster.core.RendezvousException;
import io.muster.core.Tensor;
import io.muster.store.StoreOptions;
import io.muster.store.TensorStore;
import java.io.IOException;
import java.net.URI;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** {@code MUSTER_ENCRYPT} on one host. {@code EncryptedHostsTest} looks at the packets. */
class EncryptionTest {
  private final URI uri = URI.create("tcp://127.0.0.1:" + Fixtures.freePort());

  EncryptionTest() throws IOException {}

  private GroupOptions.Builder options(int rank, int size, String encrypt) {
    Map<String, String> variables =
        new HashMap<>(Map.of("MUSTER_ENCRYPT", encrypt, "MUSTER_SECRET", "a test"));
    variables.putAll(
        Map.of("RANK", "" + rank, "WORLD_SIZE", "" + size, "MUSTER_RENDEZVOUS", uri.toString()));
    return GroupOptions.fromEnvironment(variables).toBuilder();
  }

  private void sum(int rank, String transport) {
    try (ProcessGroup group =
        ProcessGroup.connect(options(rank, 2, "1").transport(transport).build())) {
      for (int count : new int[] {1, 5_000, 3_000_000}) {
        int[] data = rank == 0 ? Fixtures.pattern(count, 0) : new int[count];
        assertThat(group.allReduce(Tensor.of(data), ReduceOp.SUM).contributors()).hasSize(2);
        assertThat(Arrays.mismatch(data, Fixtures.pattern(count, 0))).isEqualTo(-1);
      }
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"auto", "tcp", "udp", "ipc"})
  void everyTransportWorks(String transport) {
    var other =
        Fixtures.onThread(
            () -> {
              sum(1, transport);
              return true;
            });
    sum(0, transport);
    other.join();
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void processesThatDisagreeRefuseEachOther(boolean founderEncrypts) {
    try (ProcessGroup _ = ProcessGroup.connect(options(0, 1, "" + founderEncrypts).build())) {
      GroupOptions joiner = options(1, 2, "" + !founderEncrypts).joining(true).build();
      assertThatThrownBy(() -> ProcessGroup.connect(joiner))
          .isInstanceOf(RendezvousException.class)
          .hasMessageContaining(
              (founderEncrypts ? "it" : "this process") + " has MUSTER_ENCRYPT=1");
    }
  }

  @Test
  void aValueThatMightHaveMeantYesIsRefused() {
    assertThatThrownBy(() -> options(0, 1, "on")).hasMessageContaining("MUSTER_ENCRYPT=on");
  }

  @Test
  void aMisspeltNameIsRefusedInOneLine(@TempDir Path folder) throws Exception {
    try (Shell status =
        new Shell(
            folder,
            Map.of("MUSTER_ENCRYPTION", "1"),
            Shell.MUSTER,
            "status",
            "--rendezvous",
            uri.toString())) {
      assertThat(status.finish(1).strip())
          .isEqualTo(
              "muster: There is no variable MUSTER_ENCRYPTION. Set MUSTER_ENCRYPT=1 instead.");
    }
  }

  @Test
  void theStoreWorksAndRefusesAClientThatDisagrees() {
    StoreOptions encrypted = StoreOptions.fromEnvironment(Map.of("MUSTER_ENCRYPT", "1"));
    byte[] value = new byte[5_000_000];
    new Random(0).nextBytes(value);
    try (TensorStore node = TensorStore.embedded(encrypted.toBuilder().memory(16 << 20).build());
        TensorStore client =
            TensorStore.connect(
                encrypted.toBuilder().addresses(node.addresses()).directMapping(false).build())) {
      client.put("key", value);
      assertThat(Arrays.mismatch(client.get("key").orElseThrow(), value)).isEqualTo(-1);

      StoreOptions plain =
          StoreOptions.fromEnvironment(Map.of("MUSTER_STORE_ADDRESSES", node.addresses()));
      assertThatThrownBy(() -> TensorStore.connect(plain))
          .hasMessageContaining("it has MUSTER_ENCRYPT=1");
    }
  }
}
