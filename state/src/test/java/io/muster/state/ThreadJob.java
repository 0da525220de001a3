package io.muster.state;

import io.muster.GroupOptions;
import io.muster.ProcessGroup;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.stream.IntStream;

/** Ranks that are threads, and that can be replaced. One dies by throwing {@link Death}. */
record ThreadJob(Path folder, int size) {
  static final class Death extends RuntimeException {}

  interface Program<T> {
    T run(ProcessGroup group) throws Exception;
  }

  <T> List<Future<T>> found(Program<T> program) {
    return IntStream.range(0, size)
        .mapToObj(rank -> start(options(rank).size(size), program))
        .toList();
  }

  <T> Future<T> join(int rank, Program<T> program) {
    return start(options(rank).size(Math.max(size, rank + 1)).joining(true), program);
  }

  private GroupOptions.Builder options(int rank) {
    return GroupOptions.builder()
        .rendezvous(folder.resolve("meet").toUri())
        .timeout(Duration.ofMinutes(1))
        .rank(rank);
  }

  /** The future has null if the rank has died. */
  private static <T> Future<T> start(GroupOptions.Builder options, Program<T> program) {
    FutureTask<T> future =
        new FutureTask<>(
            () -> {
              try (ProcessGroup group = ProcessGroup.connect(options.build())) {
                return program.run(group);
              } catch (Death e) {
                return null;
              }
            });
    Thread.ofPlatform().daemon().start(future);
    return future;
  }
}
