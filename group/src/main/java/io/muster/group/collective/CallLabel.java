package io.muster.group.collective;

/**
 * Describes a call whose signature does not tell it from other calls. For example, {@code resume()}
 * has the signature of a barrier. Its {@code toString} names the call in messages.
 */
public interface CallLabel {
  /** Returns the label of a call that this text describes completely. */
  static CallLabel of(String text) {
    return new CallLabel() {
      @Override
      public long fingerprint() {
        return text.hashCode();
      }

      @Override
      public String toString() {
        return text;
      }
    };
  }

  /** Returns a digest of what the ranks must agree on beside the signature. */
  long fingerprint();
}
