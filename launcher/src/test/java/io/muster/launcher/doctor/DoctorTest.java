package io.muster.launcher.doctor;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.launcher.doctor.Finding.Severity;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class DoctorTest {
  private static Finding check(Map<String, String> environment) {
    return new Doctor(environment, 2).variables();
  }

  @Test
  void variablesThatALauncherSetsMayBeMissing() {
    assertThat(check(Map.of()).fact()).isEqualTo("no MUSTER_ variable is set");
    assertThat(check(Map.of("RANK", "7", "WORLD_SIZE", " ")).severity()).isEqualTo(Severity.OK);
    assertThat(check(Map.of("MUSTER_JOINING", "1", "MUSTER_TRANSPORT", "tcp")).fact())
        .isEqualTo("valid: MUSTER_JOINING, MUSTER_TRANSPORT");
  }

  @ParameterizedTest
  @CsvSource({
    "MUSTER_TIMEOUT, soon",
    "MUSTER_TRANSPORT, it is not set.",
    "WORLD_SIZE, four",
    "MASTER_PORT, http"
  })
  void aMalformedVariableFailsWhateverElseIsMissing(String name, String value) {
    Finding finding = check(Map.of(name, value));
    assertThat(finding.severity()).isEqualTo(Severity.FAIL);
    assertThat(finding.toString()).contains(name + "=" + value, "fix: correct or unset it");
  }
}
