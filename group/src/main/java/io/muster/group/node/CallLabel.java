package io.muster.group.node;

/** What was called, where that is more than the signature that is run. */
public interface CallLabel {
  /** Returns the alias of a call that these words say everything about. */
  static CallLabel of(String words) {
    return new CallLabel() {
      @Override
      public long fingerprint() {
        return words.hashCode();
      }

      @Override
      public String toString() {
        return words;
      }
    };
  }

  /** Returns what the ranks must agree on, beside the signature. */
  long fingerprint();
}
