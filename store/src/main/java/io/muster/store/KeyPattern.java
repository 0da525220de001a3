package io.muster.store;

import io.muster.core.internal.Nulls;
import io.muster.store.net.Concurrently;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * A regular expression for whole keys. Java's matcher recurses for each repetition of a group, and
 * can backtrack without end, so it runs on a deep stack and with a limit on its steps.
 */
final class KeyPattern {
  private static final long STACK_BYTES = 256 << 20;

  /** How many characters the matcher may look at in one key. That takes about a second. */
  private static final int MAX_STEPS = 100_000_000;

  private final Pattern pattern;

  KeyPattern(String regex) {
    pattern = Pattern.compile(Nulls.refuse("regular expression", regex));
  }

  /** Returns the keys that match, or throws if that cannot be told for one of them. */
  List<String> filter(Stream<String> keys) {
    try {
      return CompletableFuture.supplyAsync(
              () -> keys.filter(this::matches).toList(),
              task ->
                  Thread.ofPlatform()
                      .daemon()
                      .name("muster-store-match")
                      .stackSize(STACK_BYTES)
                      .start(task))
          .join();
    } catch (CompletionException e) {
      throw Concurrently.causeOf(e);
    }
  }

  private boolean matches(String key) {
    try {
      return pattern.matcher(new CountedKey(key)).matches();
    } catch (StackOverflowError e) {
      throw tooComplex(key);
    }
  }

  private IllegalArgumentException tooComplex(String key) {
    return new IllegalArgumentException(
        "The regular expression %.80s takes too many steps on the key \"%.40s...\", so nothing was removed. Simplify its nested repetitions, or use keys(prefix) and remove."
            .formatted(pattern, key));
  }

  /** A key that counts how often its characters are read. */
  private final class CountedKey implements CharSequence {
    private final String key;
    private int steps;

    CountedKey(String key) {
      this.key = key;
    }

    @Override
    public char charAt(int index) {
      if (++steps > MAX_STEPS) {
        throw tooComplex(key);
      }
      return key.charAt(index);
    }

    @Override
    public int length() {
      return key.length();
    }

    @Override
    public CharSequence subSequence(int start, int end) {
      return key.subSequence(start, end);
    }

    @Override
    public String toString() {
      return key;
    }
  }
}
