package io.muster.group.telemetry;

import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * One line of a rank's trace file: these fields, with tabs between.
 *
 * @param startNs on the host's monotonic clock
 * @param subgroup empty for the root group
 * @param failure empty if there was none
 */
public record TraceRecord(
    Kind kind,
    int rank,
    long startNs,
    long endNs,
    String name,
    String detail,
    String subgroup,
    long sequence,
    long bytes,
    String failure) {
  /** Names the folder in which each rank writes a file. Only the launcher sets it. */
  public static final String FOLDER_VARIABLE = "MUSTER_TRACE_FOLDER";

  private static final int FIELDS = 10;

  /** What happened. */
  public enum Kind {
    COLLECTIVE,
    MESSAGE,
    VIEW
  }

  String toLine() {
    return Stream.of(kind, rank, startNs, endNs, name, detail, subgroup, sequence, bytes, failure)
        .map(field -> field.toString().replace('\t', ' ').replace('\n', ' ').replace('\r', ' '))
        .collect(Collectors.joining("\t", "", "\t\n"));
  }

  /** Returns the record, or null if the line was cut short, say by a full disk. */
  public static @Nullable TraceRecord parse(String line) {
    String[] fields = line.split("\t", -1);
    if (fields.length != FIELDS + 1) {
      return null;
    }
    return new TraceRecord(
        Kind.valueOf(fields[0]),
        Integer.parseInt(fields[1]),
        Long.parseLong(fields[2]),
        Long.parseLong(fields[3]),
        fields[4],
        fields[5],
        fields[6],
        Long.parseLong(fields[7]),
        Long.parseLong(fields[8]),
        fields[9]);
  }
}
