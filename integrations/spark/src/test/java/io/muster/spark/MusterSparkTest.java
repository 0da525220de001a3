package io.muster.spark;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.examples.Demo;
import io.muster.spawn.Jvm;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkException;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaSparkContext;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** On a real master, with workers that start executors as processes. */
@Tag("outside")
class MusterSparkTest {
  private static JavaSparkContext spark;

  @BeforeAll
  static void start() throws IOException {
    Files.createDirectories(Path.of(System.getenv("SPARK_HOME"), "jars"));
    spark =
        new JavaSparkContext(
            new SparkConf()
                .setMaster("local-cluster[2,2,1024]")
                .setAppName("test")
                .set("spark.ui.enabled", "false")
                .set("spark.driver.host", "127.0.0.1")
                .set("spark.driver.bindAddress", "127.0.0.1")
                .set("spark.log.level", "ERROR")
                .set("spark.scheduler.minRegisteredResourcesRatio", "1")
                .set("spark.cores.max", "4")
                .set("spark.scheduler.barrier.maxConcurrentTasksCheck.interval", "1s")
                .set("spark.stage.maxConsecutiveAttempts", "2")
                .set("spark.executor.extraClassPath", Jvm.classPath())
                .set(
                    "spark.executor.extraJavaOptions",
                    "-XX:TieredStopAtLevel=1 " + String.join(" ", Jvm.OPTIONS)));
  }

  @AfterAll
  static void stop() {
    spark.close();
  }

  @Test
  void runsTheDemosProgram() {
    List<double[]> results =
        MusterSpark.run(
            spark,
            4,
            group ->
                new double[] {group.rank(), Demo.run(group, false), ProcessHandle.current().pid()});
    assertThat(results.stream().map(result -> result[0])).containsExactly(0.0, 1.0, 2.0, 3.0);
    assertThat(results.stream().map(result -> result[1]).distinct())
        .singleElement()
        .matches(accuracy -> accuracy > 0.8);
    assertThat(results.stream().map(result -> result[2]).distinct()).hasSize(2);
  }

  @Test
  void eachRankGetsItsPartition() {
    List<String> results =
        MusterSpark.run(
            spark.parallelize(List.of(1, 2, 3, 4, 5, 6), 3),
            (group, rows) -> {
              int own = rows.next() + rows.next();
              int[] total = {own};
              group.allReduce(Tensor.of(total), ReduceOp.SUM);
              return own + " of " + total[0];
            });
    assertThat(results).containsExactly("3 of 21", "7 of 21", "11 of 21");
  }

  @Test
  void allRanksRunAgainAfterAnExecutorIsKilled() {
    List<String> results =
        MusterSpark.run(
            spark,
            4,
            group -> {
              int attempt = TaskContext.get().stageAttemptNumber();
              group.barrier();
              if (attempt == 0 && group.rank() == 3) {
                Runtime.getRuntime().halt(137);
              }
              return group.rank()
                  + " of "
                  + group.barrier().contributors().size()
                  + " in attempt "
                  + attempt;
            });
    assertThat(results)
        .containsExactly(
            "0 of 4 in attempt 1",
            "1 of 4 in attempt 1",
            "2 of 4 in attempt 1",
            "3 of 4 in attempt 1");
  }

  @Test
  void aResultMayBeNull() {
    assertThat(MusterSpark.run(spark, 2, group -> group.rank() == 0 ? "model" : null))
        .containsExactly("model", null);
  }

  @Test
  void theFailureThatIsReportedIsTheFirst() {
    assertThatThrownBy(
            () ->
                MusterSpark.run(
                    spark,
                    3,
                    group -> {
                      if (group.rank() == 1) {
                        throw new IOException("bad data");
                      }
                      return group.barrier().epoch();
                    }))
        .isInstanceOf(SparkException.class)
        .hasMessageContainingAll("Rank 1 failed", "bad data");
  }
}
