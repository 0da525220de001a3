package io.muster.core.memory;

import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * An accelerator. Its work runs in the background, and is finite: none of it waits for the program
 * or for a peer. Whatever fails on it throws {@link io.muster.core.MusterException}; closing never
 * does.
 */
public interface Device {
  /** Marks the end of the work that the program has queued so far on these memories. */
  StreamEvent mark(List<Memory> memories);

  /** Returns a workspace for one collective after another. */
  DeviceWorkspace newWorkspace();

  /** Returns a tray in host memory. */
  StagingRing.Pinned newPinnedTray(int slotBytes);

  /** Returns a tray in the device's memory, or null if other processes could not map that. */
  StagingRing.@Nullable Shared newSharedTray(int slotBytes);

  /** Maps the shared tray of another rank on this host, or returns null if it cannot. */
  @Nullable StagingRing borrowTray(byte[] handle, int slotBytes);

  /**
   * Waits for all that workspaces and trays have started. Returns false if the device is broken.
   */
  boolean settle();
}
