package io.muster.tests.store;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The chaos command's check finds each kind of violation. */
class StoreHistoryTest {
  private static final String WRITES =
      "counts 1 2 7 0 0;begin a UPSERT 5 10;end 5 11;begin a UPSERT 6 20;end 6 21;";

  @ParameterizedTest
  @CsvSource({
    "begin a READ 0 30;end 6 31, ''",
    "begin a READ 0 19;end 5 31, ''",
    "begin a READ 0 30;end 5 31, An old value",
    "begin a READ 0 30;end -1 31, Not a whole value",
    "begin b READ 0 30;end 6 31, Not a whole value",
    "begin a REMOVE 0 25;end 0 26;begin a READ 0 30;end 6 31, An old value",
    "begin a REMOVE 0 25;begin a READ 0 30;end 0 31;counts 40 41 7 0 0, ''",
    "begin a READ 0 30;end 0 31;counts 40 41 7 1 0, A loss that was not counted",
    "begin a READ 0 30;end 0 31;counts 40 41 8 0 0, A loss that was not counted",
    "begin a READ 0 30;end 0 31;counts 40 41 7 0 1, ''"
  })
  void verdicts(String lines, String violation) {
    StoreHistory history = new StoreHistory();
    history.add(List.of((WRITES + lines).split(";")));
    assertThat(history.violations())
        .hasSize(violation.isEmpty() ? 0 : 1)
        .allMatch(each -> each.startsWith(violation));
  }
}
