package io.muster.store;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.core.Tensor;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

/** Mooncake's tests of codec choice and structure inference, and what they leave open. */
class ColumnTest {
  private static String choice(Object... values) {
    Column leaf = Column.leaf("r", Arrays.asList(values));
    return (leaf.refusal().isEmpty() ? "" : "refused ") + leaf.codec().orElseThrow();
  }

  private static List<String> paths(Column root, Column.Kind kind) {
    return root.stream().filter(column -> column.kind() == kind).map(Column::path).toList();
  }

  @Test
  void eachKindOfValueGetsItsCodec() {
    assertThat(choice(Tensor.of(new long[] {1, 2}), Tensor.of(new long[] {3})))
        .isEqualTo("ragged_tensor");
    assertThat(choice(List.of(1, 2, 3), List.of(4, 5))).isEqualTo("typed_ragged");
    assertThat(choice(new float[] {1}, List.of(2L, 0.5))).isEqualTo("typed_ragged");
    assertThat(choice(new byte[] {1}, new byte[] {2})).isEqualTo("bytes_ragged");
    assertThat(choice("hello", "world")).isEqualTo("utf8_ragged");
    assertThat(choice("hello", null, "world")).isEqualTo("utf8_ragged");
    assertThat(choice(Map.of("a", 1), Map.of("b", 2))).isEqualTo("json_ragged");
    assertThat(choice(1, 2.0, 3)).isEqualTo("ndarray");
  }

  @Test
  void othersAreRefused() {
    assertThat(choice(Tensor.of(new float[] {1}), Tensor.of(new long[] {1})))
        .isEqualTo("refused ragged_tensor");
    assertThat(choice(new Object(), new Object())).isEqualTo("refused pickle_ragged_fallback");
    assertThat(choice("half a pair: \ud83d")).startsWith("refused");
    assertThat(choice(Map.of(1, 2))).startsWith("refused");
    assertThat(choice()).startsWith("refused");
    assertThat(choice(null, null, null)).startsWith("refused");
  }

  @Test
  void flatValuesAreOneLeaf() {
    assertThat(Column.infer("root", List.of("a", "b", "c")).stream())
        .singleElement()
        .hasToString("root: utf8_ragged");
  }

  @Test
  void dictsAreSplitByKey() {
    Column root = Column.infer("root", List.of(Map.of("x", 1, "y", "a"), Map.of("x", 2, "y", "b")));
    assertThat(paths(root, Column.Kind.DICT)).containsExactly("root");
    assertThat(root.keys()).containsExactlyInAnyOrder("x", "y");
    assertThat(paths(root, Column.Kind.LEAF)).containsExactlyInAnyOrder("root.x", "root.y");
    assertThat(Column.infer("r", Arrays.asList(Map.of("x", 1), null, Map.of("x", 3))))
        .hasToString("r: [r.x: ndarray]");
    assertThat(Column.infer("r", List.of(Map.of("a", Map.of("b", 1)), Map.of("a", Map.of("b", 2)))))
        .hasToString("r: [r.a: [r.a.b: ndarray]]");
    assertThat(paths(Column.infer("", List.of(Map.of("a.b[\\", 1))), Column.Kind.LEAF))
        .containsExactly("a\\.b\\[\\\\");
  }

  @Test
  void listsOfDictsAreSplitByIndex() {
    Column root = Column.infer("r", List.of(List.of(Map.of("k", 1)), List.of(Map.of("k", 2))));
    assertThat(paths(root, Column.Kind.LIST)).containsExactly("r");
    assertThat(root.lengths()).containsExactly(1, 1);
    assertThat(paths(root, Column.Kind.DICT)).containsExactly("r[0]");
    assertThat(paths(root, Column.Kind.LEAF)).containsExactly("r[0].k");
  }

  private static Object nested(int depth) {
    return depth == 0 ? 1 : Map.of("a", nested(depth - 1));
  }

  @Test
  void depthIsLimitedTo32() {
    assertThat(Column.infer("r", List.of(nested(32))).stream()).hasSize(33);
    for (int depth : new int[] {33, 40}) {
      assertThatThrownBy(() -> Column.infer("r", List.of(nested(depth), nested(depth))))
          .isInstanceOf(IllegalArgumentException.class)
          .hasMessageContaining("more than 32 deep at r" + ".a".repeat(33));
    }
  }
}
