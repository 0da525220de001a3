package io.muster.collectives;

/**
 * A tensor cut into chunks. All but the last have the same length, a multiple of a
 * <em>granule</em>, so no element is split. The granule is the cache line, unless elements do not
 * divide that.
 */
final class Chunks {
  static final int CACHE_LINE = 64;

  private long totalBytes;
  private int chunkBytes;
  private long count;

  /**
   * Cuts evenly, into a multiple of {@code ways} chunks if they can be at least {@code minBytes}
   * long. An empty tensor is one empty chunk.
   */
  void cut(long totalBytes, int ways, int minBytes, int maxBytes, int granule) {
    this.totalBytes = totalBytes;
    if (totalBytes <= minBytes) {
      chunkBytes = minBytes;
      count = 1;
      return;
    }
    long wanted = Math.ceilDiv(totalBytes, (long) ways * (maxBytes - maxBytes % granule)) * ways;
    long even = Math.max(minBytes, Math.ceilDiv(totalBytes, wanted));
    chunkBytes = (int) Math.ceilDiv(even, granule) * granule;
    count = Math.ceilDiv(totalBytes, chunkBytes);
    assert chunkBytes <= maxBytes : "a chunk of " + chunkBytes + " bytes exceeds " + maxBytes;
  }

  /** Returns the length of all but the last. */
  int chunkBytes() {
    return chunkBytes;
  }

  long count() {
    return count;
  }

  long offset(long chunk) {
    return chunk * chunkBytes;
  }

  int length(long chunk) {
    return (int) Math.min(chunkBytes, totalBytes - offset(chunk));
  }

  /** Returns the length of a chunk of a shorter tensor that is cut in the same places. */
  int length(long chunk, long shorterBytes) {
    return Math.clamp(shorterBytes - offset(chunk), 0, chunkBytes);
  }
}
