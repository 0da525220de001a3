package io.muster;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.Stream;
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
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          RANK=1 WORLD_SIZE=4 MASTER_ADDR=h MASTER_PORT=9 TORCHELASTIC_USE_AGENT_STORE=True TORCHELASTIC_RUN_ID=a/b TORCHELASTIC_RESTART_COUNT=2 | torch://h:9/a_b
          RANK=1 WORLD_SIZE=4 MASTER_ADDR=h MASTER_PORT=9 TORCHELASTIC_USE_AGENT_STORE=False SLURM_PROCID=0 SLURM_NTASKS=1 | tcp://h:9
          OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_SIZE=4 PMIX_SERVER_TMPDIR=/job PMIX_NAMESPACE=x@1 | file:///job/muster-x_1
          OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_SIZE=2 MASTER_ADDR=h | tcp://h:2[0-9]{4}
          OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_SIZE=2 SLURM_PROCID=0 SLURM_NTASKS=2 SLURM_STEP_NODELIST=b SLURM_JOB_NODELIST=a,b | tcp://a:2[0-9]{4}
          PMI_RANK=1 PMI_SIZE=4 MASTER_ADDR=h MASTER_PORT=9 | tcp://h:9
          SLURM_PROCID=1 SLURM_NTASKS=8 SLURM_STEP_NUM_TASKS=4 SLURM_STEP_NODELIST=r[1-2]-gpu[03,07-09],x SLURM_JOB_NODELIST=x | tcp://r1-gpu03:2[0-9]{4}
          SLURM_PROCID=1 SLURM_NTASKS=4 SLURM_NODELIST=n[7,9] MASTER_PORT=9 | tcp://n7:9
          """)
  void readsOtherLaunchersVariables(String variables, String rendezvous) {
    GroupOptions options = parse(variables);
    assertThat(List.of(options.rank(), options.size())).containsExactly(1, 4);
    assertThat(options.rendezvous().toString()).matches(rendezvous);
  }

  private static GroupOptions parse(String variables) {
    return GroupOptions.fromEnvironment(
        Stream.of(variables.split(" ", -1))
            .map(pair -> pair.split("=", 2))
            .collect(Collectors.toMap(pair -> pair[0], pair -> pair[1])));
  }

  @Test
  void stepsOfASlurmJobMeetApart() {
    String job = "SLURM_PROCID=0 SLURM_NTASKS=2 SLURM_NODELIST=n SLURM_JOB_ID=5 SLURM_STEP_ID=";
    assertThat(parse(job + 0).rendezvous()).isNotEqualTo(parse(job + 1).rendezvous());
    assertThat(parse(job + "0 MUSTER_JOINING=1 MUSTER_RENDEZVOUS=tcp://n:1").rank()).isEqualTo(-1);
  }

  @Test
  void mpirunOnSeveralHostsIsToldWhatToAdd() {
    assertThatThrownBy(
            () ->
                parse("OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_SIZE=2"))
        .hasMessageContaining("-x MASTER_ADDR=");
  }

  @Test
  void aSecretSurvivesABuilderWithoutTheSpaceAroundIt() {
    assertThat(read("MUSTER_SECRET", " s e\r\n").toBuilder().build().secret()).hasValue("s e");
  }

  @ParameterizedTest
  @CsvSource({
    "RANK, '', muster run",
    "RANK, one, whole number",
    "RANK, 4, only ranks 0 to 3",
    "WORLD_SIZE, 0, 1 to 4096",
    "MASTER_PORT, 70000, 1 to 65535",
    "MUSTER_TRANSPORT, rdma, 'auto, ipc, udp, tcp'",
    "MUSTER_TIMEOUT, 30, 30s",
    "MUSTER_TIMEOUT, 0s, positive",
    "MUSTER_RENDEZVOUS, file://relative/path, file:///absolute/path",
    "MUSTER_RENDEZVOUS, localhost:1, tcp://host:port",
    "MUSTER_RENDEZVOUS, 127.0.0.1:1, tcp://127.0.0.1:1",
    "MUSTER_PORT_RANGE, 40000, 40000-40099",
    "MUSTER_PORT_RANGE, 9-8, lower first",
    "MUSTER_INSECURE, maybe, 1 or 0",
    "MUSTER_JOINING, maybe, auto",
    "MUSTER_GRACE_PERIOD, 30, 30s",
    "MUSTER_BIND_ADDRESS, 203.0.113.0/24, no address in",
    "MUSTER_BIND_ADDRESS, 10.0.0.0/33, Write a subnet",
    "MUSTER_BIND_ADDRESS, fe80::1, link-local",
    "MUSTER_RENDEZVOUS, hazelcast://a/b, muster-hazelcast",
    "MUSTER_BIND_ADDRESS, 0.0.0.0, one interface"
  })
  void namesTheVariableAndTheFix(String name, String value, String fix) {
    assertThatThrownBy(() -> read(name, value))
        .isInstanceOf(IllegalArgumentException.class)
        .hasMessageContainingAll(name, fix);
  }

  @Test
  void aHostNameMayHaveAnUnderscore() {
    assertThat(read("MASTER_ADDR", "train_master").rendezvous())
        .hasToString("tcp://train_master:29500");
  }

  @Test
  void joiningIsAutomaticIfAskedForOrAfterARestartByTorchrun() {
    assertThat(read("MUSTER_JOINING", " Auto", "RANK", "7").toBuilder().build().autoJoining())
        .isTrue();
    assertThat(read("TORCHELASTIC_RESTART_COUNT", "1").autoJoining()).isTrue();
    assertThat(read("TORCHELASTIC_RESTART_COUNT", "0").autoJoining()).isFalse();
    assertThat(read("TORCHELASTIC_RESTART_COUNT", "1", "MUSTER_JOINING", "0").autoJoining())
        .isFalse();
  }

  @ParameterizedTest
  @CsvSource({
    "OMPI_COMM_WORLD_RANK, OMPI_COMM_WORLD_SIZE",
    "PMI_RANK, PMI_SIZE",
    "SLURM_PROCID, SLURM_STEP_NUM_TASKS"
  })
  void processesThatWouldEachRunAloneAreRefusedByNamingBothLaunchers(String rank, String size) {
    assertThatThrownBy(() -> read("RANK", "0", "WORLD_SIZE", "1", rank, "1", size, "2"))
        .hasMessageContainingAll("RANK=0 and WORLD_SIZE=1", rank + "=1 and " + size + "=2");
    // A wrapper may start several ranks in each of the other launcher's processes.
    assertThat(read(rank, "0", size, "2").launcherConflict()).contains("RANK=1", size + "=2");
    assertThat(read(rank, "1", size, "4").launcherConflict()).isEmpty();
    assertThat(
            read("RANK", "0", "WORLD_SIZE", "1", rank, "1", size, "2", "TORCHELASTIC_RUN_ID", "x")
                .size())
        .isEqualTo(1);
  }

  @Test
  void aBatchScriptIsToldToUseSrun() {
    String script =
        "ENVIRONMENT=BATCH SLURM_PROCID=0 SLURM_JOB_ID=5 SLURM_NODELIST=n SLURM_NTASKS=";
    assertThatThrownBy(() -> parse(script + 4)).hasMessageContaining("`srun`");
    assertThat(parse(script + 1).size()).isEqualTo(1);
    assertThat(parse(script + "4 SLURM_STEP_ID=0").size()).isEqualTo(4);
  }
}
