package io.muster.formats;

import com.google.gson.JsonParseException;
import com.google.gson.Strictness;
import com.google.gson.stream.JsonReader;
import java.io.IOException;
import java.io.Reader;
import java.nio.charset.CharacterCodingException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.HashSet;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Reads JSON files that users write, and says what is wrong with one that is not JSON. */
public final class JsonFiles {
  /** Reads the value of one member of an object. */
  public interface MemberReader {
    void read(String name, JsonReader json) throws IOException;
  }

  private JsonFiles() {}

  /**
   * Reads a file that holds one object.
   *
   * @throws IllegalArgumentException if it cannot be read, or holds anything else
   */
  public static void read(Path file, MemberReader members) {
    try (Reader text = Files.newBufferedReader(file)) {
      read(file.toString(), text, members);
    } catch (NoSuchFileException e) {
      throw new IllegalArgumentException(
          "There is no file " + file.toAbsolutePath() + ". Check the path.", e);
    } catch (IOException e) {
      throw new IllegalArgumentException("Cannot read " + file + ": " + e + ".", e);
    }
  }

  /**
   * Reads a text that holds one object.
   *
   * @param source what to call it in a message
   */
  public static void read(String source, Reader text, MemberReader members) throws IOException {
    JsonReader json = new JsonReader(text);
    json.setStrictness(Strictness.STRICT);
    try {
      readObject(source, json, members);
      var _ = json.peek(); // Throws if more follows.
    } catch (IOException | IllegalStateException | JsonParseException e) {
      if (e instanceof CharacterCodingException
          || e.getCause() instanceof CharacterCodingException) {
        throw new IllegalArgumentException(source + " is not UTF-8. Save it as that.", e);
      }
      Matcher place =
          Pattern.compile(" at line \\d+ column \\d+").matcher(String.valueOf(e.getMessage()));
      if (!place.find()) {
        throw e;
      }
      throw new IllegalArgumentException(
          source
              + " is not one JSON object"
              + place.group()
              + ". Look for a comment, a stray comma or a missing quote.",
          e);
    }
  }

  /** Reads an object. A name that it has twice is refused, because either value could be meant. */
  public static void readObject(String source, JsonReader json, MemberReader members)
      throws IOException {
    Set<String> seen = new HashSet<>();
    for (json.beginObject(); json.hasNext(); ) {
      String name = json.nextName();
      if (!seen.add(name)) {
        throw new IllegalArgumentException(source + " has " + name + " twice. Keep one.");
      }
      members.read(name, json);
    }
    json.endObject();
  }
}
