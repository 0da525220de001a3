package io.muster.transport.link.aeron;

/**
 * How a frame lies in an Aeron fragment.
 *
 * <p>Fragments fill whole cache lines, so payloads are aligned and a reader never polls a line that
 * an earlier frame shares. A frame with at most eight bytes of payload starts eight bytes early, in
 * the field that Aeron's header reserves for applications. It then fits one line, and crosses
 * between cores in one move.
 */
final class Fragments {
  private static final int CACHE_LINE = 64;
  static final int AERON_HEADER_BYTES = 32;
  private static final int RESERVED_BYTES = 8;
  private static final int SHORTEST = CACHE_LINE - AERON_HEADER_BYTES;

  private Fragments() {}

  /** Returns the length of the fragment for a payload. */
  static int length(int payloadBytes) {
    return payloadBytes <= RESERVED_BYTES
        ? SHORTEST
        : SHORTEST + ((payloadBytes + CACHE_LINE - 1) & -CACHE_LINE);
  }

  /** Returns where the frame in a fragment starts. */
  static int frameStart(int fragmentOffset, int fragmentLength) {
    return fragmentLength == SHORTEST ? fragmentOffset - RESERVED_BYTES : fragmentOffset;
  }
}
