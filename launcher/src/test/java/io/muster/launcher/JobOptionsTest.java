package io.muster.launcher;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.spawn.LaunchSpec.Slots;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import picocli.CommandLine;
import picocli.CommandLine.ParameterException;

/** From the options of {@code muster run} to the slots that this host fills. Nothing is started. */
class JobOptionsTest {
  private static RunCommand parse(String line) {
    RunCommand command = new RunCommand();
    new CommandLine(command).parseArgs(line.split(" ", -1));
    return command;
  }

  private static Slots slotsOf(String options) {
    RunCommand run = parse(options + " Main");
    return run.job.placement.slots(run.job.ranks(null), run.join);
  }

  @ParameterizedTest
  @CsvSource({
    "-n 4, 0, 4, 4",
    "-n 4 --nnodes 3 --node-rank 0 --rendezvous tcp://localhost:1, 0, 4, 12",
    "-n 4 --nnodes 3 --node-rank 2 --rendezvous tcp://localhost:1, 8, 4, 12",
    "-n 2 --join --rendezvous tcp://localhost:1, 0, 2, 0"
  })
  void eachHostFillsConsecutiveSlots(String options, int first, int count, int size) {
    assertThat(slotsOf(options)).isEqualTo(new Slots(first, count, size));
  }

  @ParameterizedTest
  @CsvSource({
    "-n 0, -n N",
    "-n 4097, from 1 to 4096",
    "-n 2 --join, --join needs the --rendezvous",
    "-n 2 --join --node-rank 0 --rendezvous tcp://localhost:1, Leave out --nnodes",
    "-n 2 --nnodes 2 --node-rank 0, needs a --rendezvous",
    "-n 2 --nnodes 2 --rendezvous tcp://localhost:1, its own --node-rank",
    "-n 2 --nnodes 2 --node-rank 2 --rendezvous tcp://localhost:1, from 0 to 1",
    "-n 2048 --nnodes 3, Give --nnodes from 1 to 2"
  })
  void placementsThatCannotWorkSayTheFix(String options, String fix) {
    assertThatThrownBy(() -> slotsOf(options)).hasMessageContaining(fix);
  }

  @ParameterizedTest
  @CsvSource({
    "-n 2 --fail-fast --max-restarts 1 Main, either --fail-fast",
    "-n 2 --max-restarts -1 Main, a number from 0",
    "-n 2 app.jar, Name the main class"
  })
  void badUsageIsRefusedBeforeAnyRankStarts(String line, String fix) {
    assertThatThrownBy(parse(line)::call)
        .isInstanceOf(ParameterException.class)
        .hasMessageContaining(fix);
  }

  @Test
  void theCommandsDefaultAppliesOnlyWithoutDashN() {
    assertThat(parse("Main").job.ranks(4)).isEqualTo(4);
    assertThat(parse("-n 2 Main").job.ranks(4)).isEqualTo(2);
  }
}
