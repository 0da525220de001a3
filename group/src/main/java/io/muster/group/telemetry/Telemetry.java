package io.muster.group.telemetry;

import io.muster.core.View;
import io.muster.core.internal.Log;
import io.muster.group.diagnostics.NodeObserver;
import io.muster.group.diagnostics.OperationRecord;
import io.muster.transport.Addresses;
import io.muster.transport.BackgroundFaults;
import io.muster.transport.PeerAddress;
import io.muster.transport.link.Sockets;
import java.lang.System.Logger.Level;
import java.net.URI;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Passes what a node does to the log, to JFR and to a trace file. Unless JFR or a trace is
 * recording, an operation costs it three field reads.
 */
public final class Telemetry implements NodeObserver, AutoCloseable {
  private static final boolean HAS_JFR = ModuleLayer.boot().findModule("jdk.jfr").isPresent();

  /**
   * Names a {@link Runnable} that is run as each operation starts. {@code muster-testing} kills
   * ranks with one. It is not for users.
   */
  private static final String HOOK_PROPERTY = "muster.internal.operationHook";

  private final @Nullable Runnable hook = loadHook();
  private final URI rendezvous;
  private final DeferredLog warnings;
  private final @Nullable TraceFile trace;

  /** Creates the observer of a node that meets its group at a rendezvous. */
  public Telemetry(URI rendezvous, BackgroundFaults faults) {
    warnings = new DeferredLog(faults);
    trace = TraceFile.ifWanted(warnings);
    this.rendezvous = rendezvous;
  }

  private static @Nullable Runnable loadHook() {
    String name = System.getProperty(HOOK_PROPERTY);
    try {
      return name == null
          ? null
          : Class.forName(name).asSubclass(Runnable.class).getConstructor().newInstance();
    } catch (ReflectiveOperationException e) {
      throw new IllegalStateException(
          "Cannot use " + HOOK_PROPERTY + "=" + name + ". Unset it.", e);
    }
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

  /** The node listens for its peers. */
  public void onListening(PeerAddress self) {
    if (wantsDebug()) {
      onDebug("Listening on " + Sockets.format(Addresses.literal(self.ip()), self.port()) + ".");
    }
  }

  @Override
  public boolean wantsDebug() {
    return Log.isDebugEnabled();
  }

  @Override
  public void onDebug(String message) {
    warnings.add(Level.DEBUG, message);
  }

  @Override
  public void onStall(String message) {
    onWarning(message + " `muster status --rendezvous " + rendezvous + "` shows every rank.");
  }

  @Override
  public @Nullable Consumer<OperationRecord> onStart() {
    if (hook != null) {
      hook.run();
    }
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
