package io.muster.launcher;

import com.google.gson.JsonPrimitive;
import com.google.gson.stream.JsonWriter;
import io.muster.group.telemetry.TraceRecord;
import java.io.BufferedReader;
import java.io.IOException;
import java.math.BigDecimal;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.stream.Stream;

/** Merges the trace files of a job's ranks into one, in Chrome's Trace Event Format. */
final class TraceMerger implements AutoCloseable {
  private final Path target;
  private final JsonWriter json;

  /** The temporary folder in which each rank writes its file. */
  private final Path folder;

  private final long originNs = System.nanoTime();
  private boolean closed;

  /** Opens the target at once, so that a bad name shows before the job has run. */
  TraceMerger(Path target) throws IOException {
    this.target = target;
    try {
      json = new JsonWriter(Files.newBufferedWriter(target));
    } catch (IOException e) {
      throw new IOException(
          "Cannot write the trace to %s (%s). Name a file in a writable folder that exists."
              .formatted(target, e),
          e);
    }
    folder = Files.createTempDirectory("muster-trace");
  }

  /** Returns the variables that make ranks write their trace files. */
  Map<String, String> environment() {
    return Map.of(TraceRecord.FOLDER_VARIABLE, folder.toString());
  }

  /**
   * Writes the merged trace. Call it once the ranks have ended. A second caller waits for the
   * first.
   */
  @Override
  public synchronized void close() throws IOException {
    if (closed) {
      return;
    }
    closed = true;
    List<Path> parts;
    try (Stream<Path> files = Files.list(folder)) {
      parts = files.sorted(Comparator.comparingLong(file -> file.toFile().lastModified())).toList();
    }
    try (json) {
      json.beginObject().name("traceEvents").beginArray();
      for (int i = 0; i < parts.size(); i++) {
        new ProcessTrace(i + 1).copy(parts.get(i));
      }
      json.endArray().endObject();
    } finally {
      for (Path part : parts) {
        Files.delete(part);
      }
      Files.delete(folder);
    }
    System.err.println("muster: wrote the trace to " + target + ". Perfetto opens it.");
  }

  /** The events of one incarnation of a rank, which viewers show as a process. */
  private final class ProcessTrace {
    /** A row on which no two operations overlap. */
    private static final class Track {
      final String name;
      long endNs = Long.MIN_VALUE;

      Track(String name) {
        this.name = name;
      }
    }

    private final int pid;
    private final List<Track> tracks = new ArrayList<>();

    ProcessTrace(int pid) {
      this.pid = pid;
    }

    void copy(Path part) throws IOException {
      try (BufferedReader lines = Files.newBufferedReader(part)) {
        for (String line; (line = lines.readLine()) != null; ) {
          TraceRecord record = TraceRecord.parse(line);
          if (record != null) {
            write(record);
          }
        }
      }
    }

    private void write(TraceRecord record) throws IOException {
      if (tracks.isEmpty()) {
        metadata("process_name", 0, "name", new JsonPrimitive("rank " + record.rank()));
        metadata("process_sort_index", 0, "sort_index", new JsonPrimitive(record.rank()));
      }
      boolean instant = record.kind() == TraceRecord.Kind.VIEW;
      begin(record.name(), instant ? "i" : "X", tid(trackFor(record)));
      json.name("cat").value(record.kind().name().toLowerCase(Locale.ROOT));
      json.name("ts").value(BigDecimal.valueOf(record.startNs() - originNs, 3));
      if (instant) {
        json.name("s").value("p").name("args").beginObject().name("cause").value(record.detail());
      } else {
        json.name("dur").value(BigDecimal.valueOf(record.endNs() - record.startNs(), 3));
        json.name("args").beginObject().name("call").value(record.detail());
        json.name("bytes").value(record.bytes());
      }
      if (record.sequence() >= 0) {
        json.name("sequence").value(record.sequence());
      }
      if (!record.failure().isEmpty()) {
        json.name("failure").value(record.failure());
      }
      json.endObject().endObject();
    }

    /**
     * Returns the first track of the right kind on which the record overlaps nothing, adding one if
     * need be. Records arrive in the order of their ends, so only a track's last end matters.
     */
    private int trackFor(TraceRecord record) throws IOException {
      String kind =
          switch (record.kind()) {
            case COLLECTIVE -> "collectives";
            case MESSAGE -> "messages";
            case VIEW -> "views";
          };
      String name = record.subgroup().isEmpty() ? kind : kind + " of " + record.subgroup();
      int index = 0;
      while (index < tracks.size()
          && (!tracks.get(index).name.equals(name) || tracks.get(index).endNs > record.startNs())) {
        index++;
      }
      if (index == tracks.size()) {
        tracks.add(new Track(name));
        metadata("thread_name", tid(index), "name", new JsonPrimitive(name));
      }
      tracks.get(index).endNs = record.endNs();
      return index;
    }

    /** Returns a track's thread id. Viewers expect thread ids to be unique across processes. */
    private long tid(int track) {
      return pid * 100_000L + track;
    }

    private void metadata(String name, long tid, String key, JsonPrimitive value)
        throws IOException {
      begin(name, "M", tid);
      json.name("args").beginObject().name(key).jsonValue(value.toString()).endObject().endObject();
    }

    private void begin(String name, String phase, long tid) throws IOException {
      json.beginObject().name("name").value(name).name("ph").value(phase);
      json.name("pid").value(pid).name("tid").value(tid);
    }
  }
}
