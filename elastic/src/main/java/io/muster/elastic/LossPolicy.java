package io.muster.elastic;

/**
 * What a collective does when its group loses a member. Of the members' policies, the last here
 * counts.
 */
public enum LossPolicy {
  /** It runs again over the survivors. */
  CONTINUE,
  /** It fails. */
  THROW,
  /** It fails, and the group is revoked. */
  REVOKE
}
