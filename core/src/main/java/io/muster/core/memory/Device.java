package io.muster.core.memory;

/** A place where tensors live and are reduced. */
public interface Device {
  /** The host's memory and processors. */
  Device HOST = HostWorkspace::new;

  /** Returns a workspace for pieces of at most {@code maxPieceBytes}. */
  Workspace newWorkspace(int maxPieceBytes);
}
