package io.muster.launcher;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.muster.group.telemetry.TraceRecord;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class TraceMergerTest {
  @TempDir Path folder;

  /** Returns a line of a rank's trace file, as {@link TraceRecord} describes it. */
  private static String message(int rank, String name, long startNs, long endNs) {
    return "MESSAGE\t" + rank + "\t" + startNs + "\t" + endNs + "\t" + name + "\t\t\t-1\t8\t\t\n";
  }

  /** Merges the files of several processes, and returns the events. */
  private List<JsonObject> merge(String... files) throws IOException {
    Path target = folder.resolve("trace.json");
    Path parts;
    try (TraceMerger merger = new TraceMerger(target)) {
      parts = Path.of(merger.environment().get(TraceRecord.FOLDER_VARIABLE));
      for (int i = 0; i < files.length; i++) {
        Files.writeString(parts.resolve("part" + i), files[i]);
      }
    }
    assertThat(parts).doesNotExist();
    JsonObject trace = JsonParser.parseString(Files.readString(target)).getAsJsonObject();
    return trace.getAsJsonArray("traceEvents").asList().stream()
        .map(JsonElement::getAsJsonObject)
        .toList();
  }

  private static List<JsonElement> field(List<JsonObject> events, String name, String field) {
    return events.stream()
        .filter(event -> event.get("name").getAsString().equals(name))
        .map(event -> event.get(field))
        .toList();
  }

  @Test
  void onlyOperationsThatOverlapGetSeparateTracks() throws IOException {
    List<JsonObject> events =
        merge(message(0, "a", 0, 2000) + message(0, "b", 1000, 3500) + message(0, "c", 2000, 4000));
    assertThat(field(events, "a", "tid"))
        .isEqualTo(field(events, "c", "tid"))
        .isNotEqualTo(field(events, "b", "tid"));
    assertThat(field(events, "b", "dur")).map(JsonElement::getAsDouble).containsExactly(2.5);
    assertThat(field(events, "thread_name", "args"))
        .map(String::valueOf)
        .containsExactly("{\"name\":\"messages\"}", "{\"name\":\"messages\"}");
  }

  @Test
  void eachIncarnationOfARankIsAProcess() throws IOException {
    List<JsonObject> events = merge(message(3, "send", 0, 1), message(3, "send", 5, 6));
    assertThat(field(events, "send", "pid")).hasSize(2).doesNotHaveDuplicates();
    assertThat(field(events, "send", "tid")).doesNotHaveDuplicates();
    assertThat(field(events, "process_sort_index", "args"))
        .map(String::valueOf)
        .containsExactly("{\"sort_index\":3}", "{\"sort_index\":3}");
  }

  @Test
  void aLineThatWasCutShortIsSkipped() throws IOException {
    List<JsonObject> events = merge(message(0, "send", 0, 1) + "MESSAGE\t0\t5\t6\tsend\t");
    assertThat(field(events, "send", "ph")).hasSize(1);
  }

  @Test
  void aBadTargetIsReportedBeforeTheJobRuns() {
    assertThatThrownBy(() -> new TraceMerger(folder.resolve("missing/trace.json")))
        .hasMessageContaining("Name a file in a writable folder");
  }
}
