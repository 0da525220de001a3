package io.muster;

/** What a collective does when it loses a rank. If any member says {@link #THROW}, all throw. */
public enum FailurePolicy {
  /** It is finished over the survivors, with one warning. */
  CONTINUE,
  /**
   * It throws {@link io.muster.core.RankFailedException} with its input unchanged. The next one
   * runs over the survivors.
   */
  THROW
}
