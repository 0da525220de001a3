package io.muster.store;

import java.util.Locale;

/** How the values of a leaf {@link Column} are stored. The first that fits them all is chosen. */
public enum Codec {
  /** Tensors of one dtype and any shapes. */
  RAGGED_TENSOR,
  /**
   * Lists of numbers, and arrays of {@code short}, {@code int}, {@code long}, {@code float} or
   * {@code double}.
   */
  TYPED_RAGGED,
  /** Boxed numbers and booleans. */
  NDARRAY,
  /** Arrays of {@code byte}. */
  BYTES_RAGGED,
  /** Strings. */
  UTF8_RAGGED,
  /** Any mix of strings, numbers, booleans, and lists and string-keyed maps of those. */
  JSON_RAGGED,
  /**
   * A name for compatibility with Mooncake only: nothing is ever encoded with it. It marks a column
   * that no codec fits. Mooncake would pickle such values; this store refuses them, and {@link
   * Column#refusal} says why.
   */
  PICKLE_RAGGED_FALLBACK;

  /** Returns the name that Mooncake uses, such as {@code utf8_ragged}. */
  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
