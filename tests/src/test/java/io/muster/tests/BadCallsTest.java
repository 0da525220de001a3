package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.FailurePolicy;
import io.muster.GroupOptions;
import io.muster.ProcessGroup;
import io.muster.core.CollectiveMismatchException;
import io.muster.core.DType;
import io.muster.core.Message;
import io.muster.core.ReduceOp;
import io.muster.core.Reduction;
import io.muster.core.Tensor;
import io.muster.core.Work;
import io.muster.testing.LocalRanks;
import java.lang.foreign.MemorySegment;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Calls that are refused for a bad argument, or that differ between ranks, of the collectives that
 * divide a tensor into blocks, fuse several tensors or take byte arrays.
 */
class BadCallsTest {
  private static Tensor ints(int count) {
    return Tensor.of(new int[count]);
  }

  @Test
  void aRefusedCallSaysHowToFixItAndIsAMismatchOnTheOtherRank() {
    Tensor six = ints(6);
    Map<String, Consumer<ProcessGroup>> calls = new LinkedHashMap<>();
    calls.put(
        "must have 4 elements: a block for each slot", group -> group.allGather(ints(2), ints(2)));
    calls.put("same dtype", group -> group.allGather(ints(1), Tensor.of(new float[2])));
    calls.put(
        "one count for each of the 2 slots",
        group -> group.allGather(ints(1), ints(1), new long[] {1}));
    calls.put("counts are null", group -> group.gather(ints(1), ints(2), 0, null));
    calls.put("which is negative", group -> group.scatter(ints(1), ints(2), 0, new long[] {2, -1}));
    calls.put(
        "this rank's count",
        group -> group.reduceScatter(ints(3), ints(2), ReduceOp.SUM, new long[] {1, 2}));
    calls.put("exactly this rank's block", group -> group.allGather(six.slice(3, 3), six));
    calls.put("The root is -1", group -> group.gather(ints(1), ints(2), -1));
    calls.put("The tensor is null", group -> group.scatter(null, ints(1), 0));
    calls.put("does not divide among 2 slots", group -> group.allToAll(ints(3), ints(3)));
    calls.put("cannot work in place", group -> group.allToAll(six, six));
    calls.put(
        "to itself",
        group -> group.allToAll(ints(3), new long[] {1, 2}, ints(3), new long[] {2, 1}));
    calls.put(
        "tensors overlap",
        group ->
            group.allReduceAll(List.of(six.slice(2, 2), ints(1), six.slice(0, 3)), ReduceOp.SUM));
    calls.put(
        "not defined on FLOAT32",
        group -> group.allReduceAll(List.of(six, Tensor.of(new float[1])), ReduceOp.BOR));
    calls.put("The array of ranks is null", group -> group.recoverRanks((int[]) null));
    calls.put("Give ranks from 0 to 4095", group -> group.recoverRanks(-1));
    calls.put("The array is null", group -> group.broadcastBytes(null, 0));
    LocalRanks.threads(
        2,
        group ->
            calls.forEach(
                (advice, call) -> {
                  if (group.rank() == 0) {
                    assertThatThrownBy(() -> call.accept(group))
                        .isInstanceOf(IllegalArgumentException.class)
                        .hasMessageContaining(advice);
                  } else {
                    assertThatThrownBy(group::barrier)
                        .isInstanceOf(CollectiveMismatchException.class)
                        .hasMessageContaining(advice);
                  }
                  assertThat(group.barrier().contributors()).hasSize(2);
                }));
  }

  private static void assertMismatch(ProcessGroup group, Runnable call, String... words) {
    assertThatThrownBy(call::run)
        .isInstanceOf(CollectiveMismatchException.class)
        .hasMessageContainingAll(words);
    assertThat(group.barrier().contributors()).hasSize(group.size());
  }

  @Test
  void differencesAreNamedOnEveryRank() {
    LocalRanks.threads(
        3,
        group -> {
          boolean differs = group.rank() == 2;
          long[] counts = differs ? new long[] {2, 1, 3} : new long[] {1, 2, 3};
          assertMismatch(
              group,
              () -> group.allGather(ints(group.rank() + 1), ints(6), counts),
              "ranks 0, 1 called allGather([1, 2, 3] x INT32)",
              "rank 2 called allGather([2, 1, 3]");
          assertMismatch(
              group, () -> group.gather(ints(1), ints(3), differs ? 1 : 0), "root 0", "root 1");
          assertMismatch(
              group,
              () ->
                  group.allReduceAll(
                      List.of(ints(differs ? 2 : 1), ints(differs ? 1 : 2)), ReduceOp.SUM),
              "rank 2 called allReduceAll([2 x INT32, 1 x INT32], SUM)");
          assertMismatch(
              group,
              differs
                  ? () -> group.broadcast(Tensor.of(new long[1]), 0)
                  : () -> group.broadcastBytes(new byte[3], 0),
              "ranks 0, 1 called broadcastBytes(root 0)");
        });
  }

  /**
   * Only the sender and the receiver of the block can notice the wrong count. With 70,000 elements
   * the block fills several frames, so the length of its first frame does not reveal it.
   */
  @ParameterizedTest
  @ValueSource(ints = {0, 5, 70_000})
  void oneWrongCountInAnAllToAllIsNamedOnEveryRank(int count) {
    LocalRanks.threads(
        3,
        group -> {
          long[] sends = {count, count, count};
          long[] receives = {count, count + (group.rank() == 2 ? 1 : 0), count};
          assertMismatch(
              group,
              () ->
                  group.allToAll(
                      ints(3 * count), sends, ints((int) LongStream.of(receives).sum()), receives),
              "rank 1 sends %d elements to rank 2, which expects %d".formatted(count, count + 1));
        });
  }

  /** Each argument of each public method is null in turn, and the others are good. */
  @Test
  void aNullArgumentIsRefusedLikeAnyBadOne() {
    LocalRanks.threads(
        1,
        group -> {
          Map<Class<?>, Object> good =
              new HashMap<>(
                  Map.of(
                      int.class,
                      0,
                      long.class,
                      0L,
                      boolean.class,
                      false,
                      Tensor.class,
                      ints(1),
                      ReduceOp.class,
                      ReduceOp.SUM,
                      DType.class,
                      DType.INT8,
                      long[].class,
                      new long[] {1},
                      List.class,
                      List.of(0),
                      FailurePolicy.class,
                      FailurePolicy.THROW));
          good.putAll(
              Map.of(
                  MemorySegment.class,
                  MemorySegment.ofArray(new byte[1]),
                  ByteBuffer.class,
                  ByteBuffer.allocate(1),
                  Reduction.class,
                  ReduceOp.SUM,
                  Duration.class,
                  Duration.ZERO));
          Work<Message> work = group.irecv(ints(1), 0);
          int refused = 0;
          for (Object target : List.of(group, group.async(), GroupOptions.builder(), ints(1))) {
            for (Method method : target.getClass().getDeclaredMethods()) {
              Class<?>[] types = method.getParameterTypes();
              boolean hasOnlyAReason = List.of("revoke", "evict").contains(method.getName());
              for (int i = 0;
                  Modifier.isPublic(method.getModifiers()) && !hasOnlyAReason && i < types.length;
                  i++) {
                Object[] arguments = Stream.of(types).map(good::get).toArray();
                arguments[i] = null;
                if (!types[i].isPrimitive()) {
                  if (!method.getName().matches("batch|.*ubgroup")) {
                    Arrays.setAll(
                        arguments,
                        j -> arguments[j] instanceof List ? List.of(ints(1)) : arguments[j]);
                  }
                  assertThatThrownBy(
                          () -> method.invoke(target, arguments), "argument %d of %s", i, method)
                      .cause()
                      .isInstanceOf(IllegalArgumentException.class);
                  refused++;
                }
              }
            }
          }
          assertThat(refused).isGreaterThan(100);
          assertThatThrownBy(() -> work.await(null)).hasMessage("The limit is null.");
          assertThatThrownBy(() -> group.batch(Collections.singletonList(null)))
              .isInstanceOf(IllegalArgumentException.class);
          assertThatThrownBy(() -> group.subgroup(Arrays.asList(0, null)))
              .isInstanceOf(IllegalArgumentException.class);
        });
  }

  @Test
  void recoverRanksBeyondTheSizeGrowsTheGroup(@TempDir Path folder) {
    GroupOptions.Builder options = GroupOptions.builder().rendezvous(folder.toUri());
    try (ProcessGroup member = ProcessGroup.connect(options.rank(0).size(1).build());
        ProcessGroup joiner =
            ProcessGroup.connect(
                GroupOptions.builder().rendezvous(folder.toUri()).rank(1).joining(true).build())) {
      CompletableFuture<List<Integer>> joining = Fixtures.onThread(joiner::join);
      member.recoverRanks(1);
      assertThat(joining.join()).containsExactly(1);
      assertThat(member.view().active()).containsExactly(0, 1);
    }
  }
}
