package io.muster;

import io.muster.elastic.LossPolicy;

/**
 * What a collective does when it loses a rank. If the members' policies differ, the one that is
 * listed last here counts for all.
 */
public enum FailurePolicy {
  /**
   * It is finished over the survivors, with one warning. Blocks of the lost rank become zeros. This
   * suits state that every rank has a copy of, such as the weights in data-parallel training.
   */
  CONTINUE,
  /**
   * It throws {@link io.muster.core.RankFailedException} with its input unchanged. The next one
   * runs over the survivors.
   */
  THROW,
  /**
   * It throws {@link io.muster.core.RankFailedException} with its input unchanged, and the group is
   * {@linkplain ProcessGroup#revoke revoked}: all later operations, queued ones too, throw {@link
   * io.muster.core.RevokedException} until {@link ProcessGroup#resume}. This suits data that is
   * partitioned among the ranks.
   */
  REVOKE;

  LossPolicy toLossPolicy() {
    return LossPolicy.valueOf(name());
  }
}
