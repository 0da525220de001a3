package io.muster.spark;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.transport.wire.Secret;
import java.util.Map;
import org.junit.jupiter.api.Test;

class RankTaskTest {
  private static Secret secretOf(String encrypt, String text, boolean driverEncrypts) {
    Secret given = Secret.from(Map.of("MUSTER_ENCRYPT", encrypt, "MUSTER_SECRET", text));
    return RankTask.secretOf(given, "fallback", driverEncrypts);
  }

  @Test
  void encryptionIsNeitherLostNorGivenASecretFromTheNetwork() {
    assertThat(secretOf("0", "", false).reveal()).isEqualTo("fallback");
    assertThat(secretOf("1", "own", true).encrypts()).isTrue();
    assertThatThrownBy(() -> secretOf("0", "own", true)).hasMessageContaining("spark.executorEnv");
    assertThatThrownBy(() -> secretOf("1", "", false)).hasMessageContaining("spark.executorEnv");
  }
}
