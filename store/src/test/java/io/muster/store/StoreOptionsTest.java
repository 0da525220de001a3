package io.muster.store;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class StoreOptionsTest {
  @TempDir Path folder;

  private StoreOptions fromJson(String json) throws IOException {
    return StoreOptions.fromFile(Files.writeString(folder.resolve("store.json"), json));
  }

  @Test
  void defaults() {
    assertThat(StoreOptions.fromEnvironment(Map.of()))
        .hasToString(
            "addresses=[127.0.0.1:5711], port=5711, bindAddress=default, memory=default,"
                + " replicas=1, lease=5s, timeout=30s, directMapping=true");
  }

  @Test
  void aFileOfMooncakesIsReadAndVariablesOverrideIt() throws IOException {
    StoreOptions file =
        fromJson(
            "\ufeff"
                + """
                {"local_hostname": "localhost:17777", "metadata_server": "P2PHANDSHAKE", "global_segment_size": "16gb",
                 "local_buffer_size": 1073741824, "protocol": "tcp", "device_name": "", "lease": null,
                 "master_server_address": "127.0.0.1:50051", "default_kv_lease_ttl": 2500, "replica_num": 2}
                """);
    assertThat(file)
        .hasToString(
            "addresses=[127.0.0.1:50051], port=50051, bindAddress=localhost, memory=16 GiB,"
                + " replicas=2, lease=2500ms, timeout=30s, directMapping=true");
    StoreOptions both =
        StoreOptions.fromEnvironment(
            Map.of(
                "MOONCAKE_CONFIG_PATH",
                folder.resolve("store.json").toString(),
                "MUSTER_STORE_ADDRESSES",
                "localhost, [::1]:7",
                "MUSTER_STORE_LEASE",
                "0"));
    assertThat(both.addresses()).containsExactly("localhost:5711", "[::1]:7");
    assertThat(both.lease()).isZero();
    assertThat(both.replicas()).isEqualTo(2);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "\"1.5 GB\" | 1610612736",
        "\" 512MiB\" | 536870912",
        "\"64k\" | 65536",
        "3355443200 | 3355443200",
        "1e9 | 1000000000",
        "4096.0 | 4096",
        "\"0\" | 0"
      })
  void sizes(String json, long bytes) throws IOException {
    assertThat(fromJson("{\"global_segment_size\": " + json + "}").memory()).hasValue(bytes);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "{\"global_segment_size\": \"1,5 GB\"} | is \"1,5 GB\". Write sizes like",
        "{\"global_segment_size\": 16} | may have a unit",
        "{\"global_segment_size\": -1} | global_segment_size in",
        "{\"global_segment_size\": \"999tb\"} | too large",
        "{\"replica_num\": 1.5} | whole number",
        "{\"lease\": 5} | a number and a unit",
        "{\"master_server_address\": \"etcd://a:1\"} | host1:5711",
        "{\"lease\": \"1s\", \"lease\": \"2s\"} | lease twice",
        "{\"lease\": \"1s\",} | at line 1 column",
        "{} {} | not one JSON object",
        "[] | not one JSON object",
        "'' | not one JSON object"
      })
  void mistakesAreNamed(String json, String message) {
    assertThatThrownBy(() -> fromJson(json))
        .isInstanceOf(IllegalArgumentException.class)
        .hasMessageContainingAll("store.json", message);
  }

  @Test
  void mooncakesVariablesAreReadAndAllElseOverridesThem() throws IOException {
    Map<String, String> variables =
        new HashMap<>(
            Map.of(
                "MOONCAKE_MASTER", " 127.0.0.1:50051",
                "MOONCAKE_GLOBAL_SEGMENT_SIZE", "4gb",
                "MOONCAKE_LOCAL_HOSTNAME", "localhost:12345",
                "MOONCAKE_TE_META_DATA_SERVER", "P2PHANDSHAKE"));
    assertThat(StoreOptions.fromEnvironment(variables).toString())
        .startsWith("addresses=[127.0.0.1:50051], port=50051, bindAddress=localhost, memory=4 GiB");
    variables.put("MOONCAKE_MASTER", "etcd://a:1");
    assertThatThrownBy(() -> StoreOptions.fromEnvironment(variables))
        .hasMessageContaining("MOONCAKE_MASTER is");
    variables.put("MUSTER_STORE_ADDRESSES", "localhost:7");
    variables.put(
        "MOONCAKE_CONFIG_PATH",
        Files.writeString(folder.resolve("m.json"), "{\"global_segment_size\": \"1gb\"}")
            .toString());
    assertThat(StoreOptions.fromEnvironment(variables).toString())
        .startsWith("addresses=[localhost:7], port=7, bindAddress=localhost, memory=1 GiB");
  }
}
