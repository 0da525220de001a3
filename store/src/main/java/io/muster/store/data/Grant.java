package io.muster.store.data;

import io.muster.store.index.Entry;
import io.muster.store.index.ReplicaRef;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.List;
import java.util.Optional;

/**
 * A node's answer to a request for blocks.
 *
 * @param blocks one for each size that was asked for, or none where there was no room
 * @param shortage why some have none
 */
public record Grant(List<Optional<ReplicaRef>> blocks, Shortage shortage) {
  /** Why a node has no room. The ordinal is the code on the wire. */
  public enum Shortage {
    /** Values that may not be evicted have it, or nothing is short. */
    PROTECTED,
    /** The node was refused part of its memory, because {@code /dev/shm} has filled. */
    SHARED_MEMORY_FULL,
    /** It may have room soon, when other writers, or the readers of old versions, have finished. */
    BUSY
  }

  public Encoder encode() {
    return new Encoder()
        .putList(
            blocks,
            (block, out) -> {
              out.putBoolean(block.isPresent());
              block.ifPresent(copy -> copy.encode(out));
            })
        .putEnum(shortage);
  }

  static Grant decode(Decoder in) {
    return new Grant(
        in.getList(
            Entry.MAX_BATCH,
            _ -> in.getBoolean() ? Optional.of(ReplicaRef.decode(in)) : Optional.empty()),
        in.getEnum(Shortage.class));
  }
}
