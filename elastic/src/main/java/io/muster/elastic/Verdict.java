package io.muster.elastic;

/** How a collective that was in trouble ends. */
public sealed interface Verdict {
  /** Some rank has finished, so all do. */
  @SuppressWarnings("ArrayRecordComponent") // Never compared.
  record Stands(byte[] result) implements Verdict {}

  /** All undo it and throw. */
  record Fails(RuntimeException failure) implements Verdict {}
}
