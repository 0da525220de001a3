package io.muster.store;

import io.muster.core.internal.Nulls;
import io.muster.store.index.Entry;
import java.nio.charset.StandardCharsets;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Validates keys. Each check throws an {@link IllegalArgumentException} that says what to change.
 */
final class KeyChecks {
  private KeyChecks() {}

  static String check(@Nullable String key) {
    if (key == null || key.isEmpty() || !CellFormat.isText(key)) {
      throw new IllegalArgumentException(
          "A key is null, empty or not Unicode text. Give at least one whole character.");
    }
    int bytes = key.getBytes(StandardCharsets.UTF_8).length;
    if (bytes > Entry.MAX_KEY_BYTES) {
      throw new IllegalArgumentException(
          "The key \"%.40s...\" has %d bytes in UTF-8. The limit is %d."
              .formatted(key, bytes, Entry.MAX_KEY_BYTES));
    }
    return key;
  }

  static String checkPrefix(@Nullable String prefix) {
    return Nulls.refuse("prefix", prefix).isEmpty() ? "" : check(prefix);
  }

  /** Checks that a batch has one value or buffer for each key. */
  static void checkPaired(List<String> keys, List<?> others) {
    if (keys.size() != others.size()) {
      throw new IllegalArgumentException(
          "The batch has %d keys but %d values or buffers. Give one for each key."
              .formatted(keys.size(), others.size()));
    }
  }

  /** Checks that a batch writes no key twice. Its puts run in any order, so either could win. */
  static void checkDistinct(List<String> keys) {
    Set<String> seen = new HashSet<>();
    for (String key : keys) {
      if (!seen.add(check(key))) {
        throw new IllegalArgumentException(
            "The batch writes \"" + key + "\" twice. List each key once.");
      }
    }
  }
}
