package io.muster;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class EnvironmentTest {
  private static GroupOptions read(String... pairs) {
    Map<String, String> variables =
        new HashMap<>(
            Map.of("RANK", "1", "WORLD_SIZE", "4", "MASTER_ADDR", "::1", "MASTER_PORT", "29500"));
    for (int i = 0; i < pairs.length; i += 2) {
      variables.put(pairs[i], pairs[i + 1]);
    }
    return new Environment(variables).options();
  }

  @Test
  void readsTorchrunsVariables() {
    GroupOptions options = read();
    assertThat(options.rank()).isEqualTo(1);
    assertThat(options.size()).isEqualTo(4);
    assertThat(options.rendezvous()).hasToString("tcp://[::1]:29500");
    assertThat(options.timeout()).isEqualTo(Duration.ofMinutes(10));
  }

  @Test
  void readsItsOwnAsPeopleTypeThem() {
    GroupOptions options =
        read(
                "MUSTER_RENDEZVOUS",
                "file:///tmp/my job",
                "MUSTER_TRANSPORT",
                " Tcp\r",
                "MUSTER_TIMEOUT",
                "1.5 S",
                "MUSTER_FAILURE_TIMEOUT",
                "")
            .toBuilder()
            .build();
    assertThat(Path.of(options.rendezvous())).hasToString("/tmp/my job");
    assertThat(options.transport()).isEqualTo(Transport.TCP);
    assertThat(options.timeout()).isEqualTo(Duration.ofMillis(1500));
    assertThat(options.failureTimeout()).isEqualTo(Duration.ofSeconds(10));
  }

  @ParameterizedTest
  @CsvSource({
    "RANK, '', muster run", "RANK, one, whole number", "RANK, 4, only ranks 0 to 3",
        "WORLD_SIZE, 0, 1 to 4096",
    "MASTER_PORT, 70000, 1 to 65535", "MUSTER_TRANSPORT, rdma, 'auto, ipc, tcp'",
        "MUSTER_TIMEOUT, 30, 30s", "MUSTER_TIMEOUT, 0s, positive",
    "MUSTER_RENDEZVOUS, file://relative/path, file:///absolute/path",
        "MUSTER_RENDEZVOUS, localhost:1, tcp://host:port",
        "MUSTER_BIND_ADDRESS, 0.0.0.0, one interface"
  })
  void namesTheVariableAndTheMend(String name, String value, String mend) {
    assertThatThrownBy(() -> read(name, value))
        .isInstanceOf(IllegalArgumentException.class)
        .hasMessageContainingAll(name, mend);
  }
}
