package io.muster.tests.compatibility;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/**
 * Checks that a program compiled against the last release still links, and that the release's
 * artifacts, variables and options still exist. {@link Api} explains the lines of the list.
 */
class ReleasedApiTest {
  private static final Path LIST = Path.of("src/test/resources/compatibility/released-api.txt");
  private static final String SEPARATOR = " = ";

  /** Prints the list for the built checkout in the working directory. */
  public static void main(String[] args) throws IOException {
    Api api = new Api(new Build(Path.of(".")).requireComplete());
    System.out.println("# The API of release " + args[0] + ", as ReleasedApiTest prints it.");
    api.entries()
        .forEach(
            (signature, details) -> {
              if (!api.isProvidedByJdk(signature)) {
                System.out.println(details.isEmpty() ? signature : signature + SEPARATOR + details);
              }
            });
  }

  @Test
  void nothingReleasedIsGoneOrChangedIncompatibly() throws IOException {
    Map<String, String> released = readList();
    Map<String, String> current = new Api(Build.current()).entries();
    List<String> breaks = new ArrayList<>();
    released.forEach(
        (signature, before) -> {
          String now = current.get(signature);
          if (now == null) {
            breaks.add(signature + " is gone");
          } else if (!isCompatible(signature, before, now, released)) {
            breaks.add("%s was \"%s\" and is \"%s\"".formatted(signature, before, now));
          }
        });
    current.forEach(
        (signature, now) -> {
          if (!released.containsKey(signature)
              && isMethodOfExtensibleType(signature, released)
              && has(now, "abstract")) {
            breaks.add(signature + " is new and abstract, so users' implementations lack it");
          }
        });
    assertThat(released).isNotEmpty();
    assertThat(breaks).withFailMessage(() -> String.join("\n", breaks)).isEmpty();
  }

  private static boolean isCompatible(
      String signature, String before, String now, Map<String, String> released) {
    return switch (signature.substring(0, signature.indexOf(' '))) {
      case "type" ->
          keepsAll(before, now, "public", "static", "interface", "extensible")
              && gainsNone(before, now, "static", "interface", "abstract");
      case "field" ->
          keepsAll(before, now, "public", "static") && gainsNone(before, now, "static", "final");
      case "method" ->
          keepsAll(before, now, "public", "static")
              && gainsNone(before, now, "static")
              && (!isMethodOfExtensibleType(signature, released)
                  || gainsNone(before, now, "final", "abstract"));
      case "constants" -> (now + " ").startsWith(before + " ");
      default -> now.equals(before);
    };
  }

  private static boolean isMethodOfExtensibleType(String signature, Map<String, String> released) {
    if (!signature.startsWith("method ")) {
      return false;
    }
    String owner = signature.substring("method ".length(), signature.indexOf('#'));
    return has(released.getOrDefault("type " + owner, ""), "extensible");
  }

  private static boolean keepsAll(String before, String now, String... modifiers) {
    return Stream.of(modifiers).allMatch(modifier -> !has(before, modifier) || has(now, modifier));
  }

  private static boolean gainsNone(String before, String now, String... modifiers) {
    return Stream.of(modifiers).allMatch(modifier -> has(before, modifier) || !has(now, modifier));
  }

  private static boolean has(String modifiers, String modifier) {
    return List.of(modifiers.split(" ", -1)).contains(modifier);
  }

  private static Map<String, String> readList() throws IOException {
    Map<String, String> entries = new TreeMap<>();
    for (String line : Files.readAllLines(LIST)) {
      if (!line.startsWith("#")) {
        String[] parts = line.split(SEPARATOR, 2);
        entries.put(parts[0], parts.length == 2 ? parts[1] : "");
      }
    }
    return entries;
  }
}
