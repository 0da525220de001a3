package io.muster.group.telemetry;

import io.muster.core.View;
import io.muster.group.diagnostics.OperationRecord;
import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Objects;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** One rank's part of a trace. Nothing is buffered, so a rank that is killed loses nothing. */
final class TraceFile implements Consumer<OperationRecord>, AutoCloseable {
  private final OutputStream out;
  private final Consumer<String> warnings;
  private int rank;
  private boolean broken;

  private TraceFile(OutputStream out, Consumer<String> warnings) {
    this.out = out;
    this.warnings = warnings;
  }

  /** Returns a new file, if the launcher has asked for a trace. */
  static @Nullable TraceFile ifWanted(Consumer<String> warnings) {
    String folder = System.getenv(TraceRecord.FOLDER_VARIABLE);
    if (folder == null) {
      return null;
    }
    try {
      File file = Files.createTempFile(Path.of(folder), "rank", ".tsv").toFile();
      // Unlike a channel, this stream is not closed by an interrupt.
      return new TraceFile(new FileOutputStream(file), warnings);
    } catch (IOException e) {
      warnings.accept("This rank is left out of the trace: " + e + ".");
      return null;
    }
  }

  void onEntry(int rank) {
    this.rank = rank;
  }

  @Override
  public void accept(OperationRecord operation) {
    write(
        new TraceRecord(
            operation.isCollective() ? TraceRecord.Kind.COLLECTIVE : TraceRecord.Kind.MESSAGE,
            rank,
            operation.startNs(),
            System.nanoTime(),
            operation.method(),
            operation.call(),
            operation.group(),
            operation.sequence(),
            operation.bytes(),
            Objects.requireNonNullElse(operation.failure(), "")));
  }

  void onView(String group, View view, String cause) {
    long nowNs = System.nanoTime();
    write(
        new TraceRecord(
            TraceRecord.Kind.VIEW,
            rank,
            nowNs,
            nowNs,
            "epoch " + view.epoch(),
            cause + "; active " + view.active(),
            group,
            -1,
            0,
            ""));
  }

  private void write(TraceRecord record) {
    try {
      if (!broken) {
        out.write(record.toLine().getBytes(StandardCharsets.UTF_8));
      }
    } catch (IOException e) {
      onBroken(e);
    }
  }

  private void onBroken(IOException cause) {
    broken = true;
    warnings.accept("The trace of rank " + rank + " ends here: " + cause + ".");
  }

  @Override
  public void close() {
    try {
      out.close();
    } catch (IOException e) {
      onBroken(e);
    }
  }
}
