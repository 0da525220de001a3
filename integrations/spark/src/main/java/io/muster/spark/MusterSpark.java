package io.muster.spark;

import io.muster.GroupOptions;
import io.muster.ProcessGroup;
import io.muster.transport.wire.Secret;
import java.util.Iterator;
import java.util.List;
import org.apache.spark.HashPartitioner;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.api.java.function.Function;
import org.apache.spark.api.java.function.Function2;
import scala.Tuple2;
import scala.reflect.ClassTag$;

/**
 * Runs a function on every rank of a {@link ProcessGroup}, as the tasks of one barrier stage. The
 * cluster must have a free task slot for each. If one fails, Spark runs them all again, up to
 * {@code spark.stage.maxConsecutiveAttempts} times.
 *
 * {@snippet :
 * List<Float> sums =
 *     MusterSpark.run(spark, 4, group -> {
 *       float[] value = {group.rank()};
 *       group.allReduce(Tensor.of(value), ReduceOp.SUM);
 *       return value[0];
 *     });
 * }
 *
 * <p>The executors' {@code MUSTER_} variables apply. Unless they have a {@code MUSTER_SECRET}, each
 * run makes one, which Spark carries to them with the function.
 */
public final class MusterSpark {
  private MusterSpark() {}

  /** Runs {@code size} ranks, and returns their results in rank order. */
  public static <R> List<R> run(JavaSparkContext spark, int size, Function<ProcessGroup, R> body) {
    GroupOptions.builder().size(size); // Checks the size on the driver.
    return run(spark.parallelize(List.<Integer>of(), size), (group, _) -> body.call(group));
  }

  /** Runs one rank for each partition, on its rows, and returns their results in rank order. */
  public static <T, R> List<R> run(JavaRDD<T> data, Function2<ProcessGroup, Iterator<T>, R> body) {
    GroupOptions.builder().size(data.getNumPartitions()); // Checks the size on the driver.
    JavaRDD<Tuple2<Integer, R>> results =
        data.rdd()
            .barrier()
            .mapPartitions(
                new RankTask<>(Secret.random().reveal(), body),
                false,
                ClassTag$.MODULE$.<Tuple2<Integer, R>>apply(Tuple2.class))
            .toJavaRDD();
    // Spark runs a failed barrier stage again only if a shuffle follows it.
    return JavaPairRDD.fromJavaRDD(results)
        .partitionBy(new HashPartitioner(data.getNumPartitions()))
        .values()
        .collect();
  }
}
