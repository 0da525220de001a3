package io.muster.collectives;

/** A tensor cut into pieces. All but the last are of one length. */
final class Chunks {
  private static final int CACHE_LINE = 64;

  private long totalBytes;
  private int pieceBytes;
  private long count;

  /**
   * Cuts evenly, into a multiple of {@code ways} pieces if they can be at least {@code minBytes}
   * long. An empty tensor is one empty piece.
   */
  void cut(long totalBytes, int ways, int minBytes, int maxBytes) {
    this.totalBytes = totalBytes;
    if (totalBytes <= minBytes) {
      pieceBytes = minBytes;
      count = 1;
      return;
    }
    long wanted = Math.ceilDiv(totalBytes, (long) ways * (maxBytes & -CACHE_LINE)) * ways;
    pieceBytes =
        (int) Math.max(minBytes, (Math.ceilDiv(totalBytes, wanted) + CACHE_LINE - 1) & -CACHE_LINE);
    count = Math.ceilDiv(totalBytes, pieceBytes);
  }

  /** Returns the length of all but the last. */
  int pieceBytes() {
    return pieceBytes;
  }

  long count() {
    return count;
  }

  long offset(long piece) {
    return piece * pieceBytes;
  }

  int length(long piece) {
    return (int) Math.min(pieceBytes, totalBytes - offset(piece));
  }

  /** Returns the length of a piece of a shorter tensor that is cut in the same places. */
  int length(long piece, long shorterBytes) {
    return Math.clamp(shorterBytes - offset(piece), 0, pieceBytes);
  }
}
