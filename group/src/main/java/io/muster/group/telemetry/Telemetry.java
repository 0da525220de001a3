package io.muster.group.telemetry;

import io.muster.core.View;
import io.muster.group.diagnostics.NodeObserver;
import io.muster.group.diagnostics.OperationRecord;
import io.muster.transport.BackgroundFaults;
import java.net.URI;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Passes what a node does to the log, to JFR and to a trace file. Unless JFR or a trace is
 * recording, an operation costs it two field reads.
 */
public final class Telemetry implements NodeObserver, AutoCloseable {
  private static final boolean HAS_JFR = ModuleLayer.boot().findModule("jdk.jfr").isPresent();

  private final URI rendezvous;
  private final WarningLogger warnings;
  private final @Nullable TraceFile trace;

  /** Creates the observer of a node that meets its group at a rendezvous. */
  public Telemetry(URI rendezvous, BackgroundFaults faults) {
    warnings = new WarningLogger(faults);
    trace = TraceFile.ifWanted(warnings);
    this.rendezvous = rendezvous;
  }

  /** Loading an event class would start JFR's machinery, so that waits until someone else has. */
  private static boolean isJfrInUse() {
    return HAS_JFR && jdk.jfr.FlightRecorder.isInitialized();
  }

  /** The node has become a member of its root group. */
  public void onEntry(int rank) {
    if (trace != null) {
      trace.onEntry(rank);
    }
  }

  @Override
  public void onWarning(String message) {
    warnings.accept(message);
  }

  @Override
  public void onStall(String message) {
    onWarning(message + " `muster status --rendezvous " + rendezvous + "` shows every rank.");
  }

  @Override
  public @Nullable Consumer<OperationRecord> onStart() {
    Consumer<OperationRecord> event = isJfrInUse() ? OperationEvent.start() : null;
    return event == null ? trace : trace == null ? event : event.andThen(trace);
  }

  @Override
  public void onView(String group, int rank, View view, String cause) {
    if (isJfrInUse()) {
      ViewChangeEvent.emit(group, rank, view, cause);
    }
    if (trace != null) {
      trace.onView(group, view, cause);
    }
  }

  @Override
  public void close() {
    if (trace != null) {
      trace.close();
    }
    warnings.close();
  }
}
