package io.muster.group.collective;

/**
 * Ends when all earlier collectives have ended on this rank. It takes no sequence number, and no
 * other rank takes part. Making a subgroup waits for one, so that all members start from the same
 * membership.
 */
public final class LocalSyncOp extends CollectiveOp {
  public LocalSyncOp() {
    as(CallLabel.of("subgroup()"));
  }
}
