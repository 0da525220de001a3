package io.muster.core;

import static java.util.Objects.requireNonNull;

import io.muster.core.pool.Region;
import java.lang.foreign.MemorySegment;
import java.util.HashMap;
import java.util.Map;

/**
 * A region whose memory is pinned as it is committed. Each commit is pinned apart, and one copy by
 * a device cannot span two of them.
 */
final class PinnedRegion implements Region {
  private final Region region;
  private final MemoryPool.Pinner pinner;
  private final Map<Long, MemorySegment> steps = new HashMap<>();

  PinnedRegion(Region region, MemoryPool.Pinner pinner) {
    this.region = region;
    this.pinner = pinner;
  }

  @Override
  public MemorySegment segment() {
    return region.segment();
  }

  @Override
  public boolean commit(long offset, long length) {
    MemorySegment step = segment().asSlice(offset, length);
    boolean pinned = region.commit(offset, length) && pinner.pin(step);
    if (pinned) {
      steps.put(offset, step);
    }
    return pinned;
  }

  @Override
  public boolean isSeamless() {
    return false;
  }

  @Override
  public void uncommit(long offset) {
    pinner.unpin(requireNonNull(steps.remove(offset)));
  }

  @Override
  public void close() {
    try (region) {
      steps.values().forEach(pinner::unpin);
    }
  }
}
