package io.muster.core.reduce;

import io.muster.core.memory.Span;

/**
 * Where a reduction writes. A kernel makes the two optional copies in the same pass as the result,
 * while the bytes are in registers. The object is reused for the next reduction.
 */
public final class Destination {
  /** Gets the result. It may be on the heap. */
  public final Span output = new Span();

  /** Unless it is empty, gets the output's old bytes. It is off the heap. */
  public final Span undo = new Span();

  /** Unless it is empty, gets the result too. It is off the heap. */
  public final Span mirror = new Span();

  /** Whether the copies should bypass the cache, where the kernels can do that. */
  public boolean streaming;

  /** Asks for no copies, and returns the output for the caller to point. */
  public Span reset() {
    undo.resize(0);
    mirror.resize(0);
    streaming = false;
    return output;
  }

  /** Makes the undo copy, for a kernel that does not do that as it goes. */
  void saveOutput() {
    if (undo.length() > 0) {
      undo.copyFrom(output.segment(), output.offset());
    }
  }

  /** Fills the mirror, likewise. */
  void mirrorOutput() {
    if (mirror.length() > 0) {
      mirror.copyFrom(output.segment(), output.offset());
    }
  }
}
