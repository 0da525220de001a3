package io.muster.djl;

/** The form in which gradients travel. */
public enum GradientCompression {
  /** As they are. */
  NONE,

  /**
   * FLOAT32 gradients are rounded to BFLOAT16, which halves the traffic and keeps their range, but
   * only 8 bits of each. Parameters and the optimizer's state stay as they are.
   */
  BFLOAT16
}
