package io.muster.tests.hosts;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.muster.tests.Fixtures;
import io.muster.tests.Shell;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.function.Predicate;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Under a real Slurm, whose two nodes are hosts of a {@link Cluster}. */
@Tag("outside")
class SlurmTest {
  private static final String CONFIG =
      """
      ClusterName=test
      SlurmctldHost=host0(10.77.0.1)
      SlurmUser=root
      AuthInfo=socket=/run/munge.socket
      StateSaveLocation=/run/slurmctld
      SlurmdSpoolDir=/run/slurmd
      SlurmctldPidFile=/run/slurmctld.pid
      SlurmdPidFile=/run/slurmd.pid
      SlurmdParameters=config_overrides
      ProctrackType=proctrack/linuxproc
      TaskPlugin=task/none
      MailProg=/bin/true
      KillOnBadExit=1
      NodeName=host[0-1] NodeAddr=10.77.0.[1-2] CPUs=2
      PartitionName=all Nodes=ALL Default=YES
      """;

  @TempDir Path folder;
  private Cluster cluster;
  private Map<String, String> environment;

  @BeforeEach
  void startSlurm() throws Exception {
    Cluster.assumePossible();
    assumeTrue(
        Fixtures.isCi() || Files.isExecutable(Path.of("/usr/sbin/slurmctld")), "needs slurm-wlm");
    environment =
        Map.of(
            "SLURM_CONF",
            Files.writeString(folder.resolve("slurm.conf"), CONFIG).toString(),
            "PATH",
            System.getProperty("java.home") + "/bin:/usr/sbin:" + System.getenv("PATH"),
            "MUSTER_SECRET",
            SteadyJob.SECRET);
    KubernetesRecipeTest.copyJarsTo(Files.createDirectory(folder.resolve("lib")));
    cluster = new Cluster(folder, 2);
    sh(0, "mungekey --keyfile munge.key");
    for (int host = 0; host < 2; host++) {
      sh(
          host,
          "mkdir /run/slurmctld /run/slurmd; munged --force --key-file \"$PWD/munge.key\" --socket"
              + " /run/munge.socket --pid-file /run/munged.pid --log-file /run/munged.log"
              + " --seed-file /run/munged.seed");
      if (host == 0) {
        start(host, "slurmctld -D");
      }
      start(host, "slurmd -D");
    }
    Fixtures.eventually(
        "both nodes are idle", () -> sh(0, "sinfo -h -t idle -o %D || true").equals("2\n"));
  }

  @AfterEach
  void stopSlurm() {
    if (cluster != null) {
      cluster.close();
    }
  }

  private Shell start(int host, String script) throws IOException {
    return cluster.start(host, environment, List.of("sh", "-ec", script));
  }

  private String sh(int host, String script) throws Exception {
    return start(host, script).finish(0);
  }

  private String awaitJobOutput(Predicate<String> test) throws Exception {
    Path file = folder.resolve("job.out");
    Fixtures.eventually(
        "the job prints it", () -> Files.exists(file) && test.test(Files.readString(file)));
    return Files.readString(file);
  }

  @Test
  void theRecipeGoesOnAfterAKilledTaskAndSavesOnSigterm() throws Exception {
    sh(
        0,
        "sbatch -o job.out --nodes=2 "
            + Fixtures.CHECKOUT.resolve("examples/slurm/train.sbatch").toAbsolutePath());
    awaitJobOutput(output -> output.contains("over [0, 1, 2, 3]"));
    sh(0, "kill -KILL $(scontrol listpids 1.0 | awk '$5 == \"0\" { print $1 }')");
    awaitJobOutput(output -> Shell.all("(over .1, 2, 3.)", output).size() >= 30);
    sh(0, "scancel --signal=TERM 1");
    awaitJobOutput(output -> Shell.all("(saved step)", output).size() == 3);
    assertThat(folder.resolve("checkpoint")).isNotEmptyFile();
  }

  @Test
  @Tag("slow")
  void mpirunWorksInAnAllocationAndPlainJavaIsToldToUseSrun() throws Exception {
    String java = "java -cp 'lib/*' io.muster.examples.Preemptible checkpoint 5";
    Files.writeString(
        folder.resolve("script"),
        """
        #!/bin/sh
        %s
        %s --allow-run-as-root --oversubscribe --bind-to none --prtemca if_include eth0 %1$s
        echo "mpirun's status: $?"
        """
            .formatted(java, OtherLaunchersTest.launcher("mpirun")));
    sh(0, "sbatch -o job.out -N 2 -n 4 script");
    String output = awaitJobOutput(text -> text.contains("mpirun's status"));
    assertThat(output).contains("are those of a batch script", "mpirun's status: 0");
    assertThat(Shell.all("(step 5 over .0, 1, 2, 3.)", output)).hasSize(4);
  }
}
