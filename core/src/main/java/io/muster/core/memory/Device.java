package io.muster.core.memory;

import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * An accelerator. Its work runs in the background, and is finite: none of it waits for the program
 * or for a peer. Whatever fails on it throws {@link io.muster.core.MusterException}; closing never
 * does.
 */
public interface Device {
  /**
   * Returns an event at the end of the work that the program has queued so far on these memories.
   */
  StreamEvent mark(List<Memory> memories);

  /** Returns new memory with any content, whose stream is that of another memory on this device. */
  Memory allocateLike(Memory other, long bytes);

  /**
   * Frees what {@link #allocateLike} has returned.
   *
   * @param isExposed whether the program has had it. Only then must all of its work be waited for.
   */
  void free(Memory memory, boolean isExposed);

  /** Returns a workspace for one collective after another. */
  DeviceWorkspace newWorkspace();

  /** Returns a staging ring in host memory. */
  StagingRing.Pinned newPinnedStagingRing(int bufferBytes);

  /**
   * Returns a staging ring in the device's memory, or null if other processes could not map that.
   */
  StagingRing.@Nullable Shared newSharedStagingRing(int bufferBytes);

  /** Maps the shared staging ring of another rank on this host, or returns null if it cannot. */
  @Nullable StagingRing importStagingRing(byte[] handle, int bufferBytes);

  /**
   * Waits for all that workspaces and staging rings have started. Returns false if the device is
   * broken.
   */
  boolean awaitIdle();

  /**
   * Starts to free the memory that closed workspaces and staging rings have left. That may hold up
   * other work on the device.
   */
  default void freeSpareMemory() {}
}
