package io.muster.store;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.core.Tensor;
import io.muster.formats.Payload;
import java.lang.foreign.ValueLayout;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.IntFunction;
import java.util.function.IntSupplier;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** Rows to bytes and back, without a store. */
class RowFormatTest {
  /** Returns a text that differs if any type, value, null or missing key does. */
  private static String show(Object value) {
    return switch (value) {
      case null -> "null";
      case Map<?, ?> map ->
          map.entrySet().stream()
                  .map(each -> each.getKey() + "=" + show(each.getValue()))
                  .sorted()
                  .toList()
                  .toString()
              + "map";
      case List<?> list -> list.stream().map(RowFormatTest::show).toList().toString();
      case Tensor tensor ->
          tensor + Arrays.toString(tensor.segment().toArray(ValueLayout.JAVA_BYTE));
      default -> value.getClass().getSimpleName() + Arrays.deepToString(new Object[] {value});
    };
  }

  private static Object scalar(Random random) {
    return List.of(
            random.nextBoolean(),
            (byte) random.nextInt(),
            (short) random.nextInt(),
            random.nextInt(),
            random.nextLong(),
            random.nextFloat(),
            Double.NaN,
            -0.0)
        .get(random.nextInt(8));
  }

  /** Returns a maker of values that fit one column. */
  private static Supplier<Object> maker(Random random, int depth) {
    IntSupplier length = () -> random.nextInt(40) == 0 ? 9000 : random.nextInt(4);
    Supplier<Object> maker =
        switch (random.nextInt(depth < 3 ? 11 : 8)) {
          case 0 -> () -> scalar(random);
          case 1 -> () -> "é😀".repeat(length.getAsInt());
          case 2 -> () -> new byte[length.getAsInt()];
          case 3 -> () -> Tensor.of(random.ints(length.getAsInt()).toArray());
          case 4 ->
              () ->
                  random.nextBoolean()
                      ? random.doubles(length.getAsInt()).toArray()
                      : new short[] {-1, 2, 3};
          case 5 ->
              () ->
                  random.nextBoolean()
                      ? random.ints(length.getAsInt()).boxed().toList()
                      : List.of(1, 2.5f);
          case 6 ->
              () ->
                  Arrays.asList(
                          scalar(random), "x", Arrays.asList("y", null), Map.of("k", List.of(true)))
                      .get(random.nextInt(4));
          case 7 -> () -> null;
          case 8 -> {
            Supplier<Object> item = dictMaker(random, depth + 1);
            yield () -> Stream.generate(item).limit(random.nextInt(3)).toList();
          }
          default -> dictMaker(random, depth + 1);
        };
    return () -> random.nextInt(6) == 0 ? null : maker.get();
  }

  private static Supplier<Object> dictMaker(Random random, int depth) {
    List<Supplier<Object>> fields =
        Stream.generate(() -> maker(random, depth)).limit(random.nextInt(5)).toList();
    return () -> {
      Map<String, Object> map = new HashMap<>();
      for (int i = 0; i < fields.size(); i++) {
        if (random.nextInt(5) > 0) {
          map.put("f" + i, fields.get(i).get());
        }
      }
      return random.nextInt(10) == 0 ? null : map;
    };
  }

  @Test
  void randomRowsComeBackWholeOrInPart() {
    for (int seed = 0; seed < 300; seed++) {
      Random random = new Random(seed);
      List<Object> rows = Stream.generate(dictMaker(random, 0)).limit(random.nextInt(12)).toList();
      RowReader reader = new RowReader(RowWriter.encode(rows));
      assertThat(show(reader.read(null, null))).as("seed " + seed).isEqualTo(show(rows));
      List<Integer> chosen =
          rows.isEmpty() ? List.of() : random.ints(6, 0, rows.size()).boxed().toList();
      assertThat(show(reader.read(null, chosen)))
          .as("seed " + seed)
          .isEqualTo(show(chosen.stream().map(rows::get).toList()));
    }
  }

  @Test
  void onlyTheChosenBytesAreRead() {
    List<Map<String, Object>> rows =
        IntStream.range(0, 100)
            .mapToObj(
                i ->
                    Map.of(
                        "image",
                        new byte[10_000],
                        "steps",
                        List.of(Map.of("r", i), Map.of("r", -i, "s", "x"))))
            .toList();
    Payload value = RowWriter.encode(rows);
    AtomicLong read = new AtomicLong();
    RowReader reader =
        new RowReader(
            new Payload(
                value.size(),
                (offset, target) -> {
                  read.addAndGet(target.byteSize());
                  value.read(offset, target);
                }));
    assertThat(reader.read(List.of("steps[1].r"), List.of(7, 3)))
        .hasToString("[{steps=[null, {r=-7}]}, {steps=[null, {r=-3}]}]");
    assertThat(read).hasValueLessThan(1000);
    assertThat(reader.read(List.of("image"), List.of(50)).getFirst()).containsOnlyKeys("image");
    assertThat(read).hasValueBetween(10_000, 11_000);
    assertThatThrownBy(() -> reader.read(List.of("imag"), null))
        .hasMessageContainingAll("no field imag", "steps[0].r");
    assertThatThrownBy(() -> reader.read(null, List.of(100))).hasMessageContaining("no row 100");
  }

  @Test
  void oneLongRowAmongShortOnesTakesRoomInProportion() {
    IntFunction<Map<String, Object>> row =
        steps ->
            Map.of(
                "steps",
                IntStream.range(0, steps)
                    .mapToObj(i -> Map.of("reward", i, "action", "left"))
                    .toList());
    List<Map<String, Object>> rows =
        IntStream.range(0, 2001).map(i -> i == 700 ? 1000 : 1).mapToObj(row).toList();
    Payload value = RowWriter.encode(rows);
    assertThat(value.size()).isLessThan(3000 * 100);
    assertThat(new RowReader(value).read(null, null)).isEqualTo(rows);
    assertThat(new RowReader(value).read(List.of("steps[1].reward"), List.of(700, 3, 700)))
        .hasToString("[{steps=[null, {reward=1}]}, {steps=[]}, {steps=[null, {reward=1}]}]");
  }
}
