package io.muster.store.index;

import io.muster.transport.wire.Decoder;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.List;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The index's record of one value. Times are microseconds since 1970, by the clock of the process
 * that set them. A wrong clock can change which values are kept, but never which bytes are read.
 *
 * @param id random for each put
 * @param replicas how many copies there ought to be
 * @param usedUs when the value was last written or read
 * @param leaseEndUs until when reads protect the value from removal and eviction
 * @param copies the copies that exist, each on a node of its own
 */
public record Entry(
    long id,
    Kind kind,
    long size,
    int replicas,
    boolean pinned,
    long usedUs,
    long leaseEndUs,
    List<ReplicaRef> copies) {
  public static final int MAX_REPLICAS = 8;

  /** What the bytes are. */
  public enum Kind {
    BYTES,
    TENSOR,
    ROWS
  }

  public static long nowUs() {
    return ChronoUnit.MICROS.between(Instant.EPOCH, Instant.now());
  }

  public boolean isLeased() {
    return leaseEndUs > nowUs();
  }

  /**
   * Returns this entry after a read that takes a lease. A renewed lease runs a tenth longer than
   * was asked, so that most reads of a hot key leave the entry as it is and need no write to the
   * index.
   */
  public Entry leased(long leaseUs) {
    long nowUs = nowUs();
    long slackUs = leaseEndUs > nowUs ? leaseUs / 10 : 0;
    if (nowUs - usedUs < slackUs && leaseEndUs - nowUs >= leaseUs) {
      return this;
    }
    long endUs = Math.max(leaseEndUs, nowUs + leaseUs + slackUs);
    return new Entry(id, kind, size, replicas, pinned, nowUs, endUs, copies);
  }

  public Entry pinned(boolean now) {
    return new Entry(id, kind, size, replicas, now, usedUs, leaseEndUs, copies);
  }

  /** Returns this entry with the pin and the lease of the entry that it replaces. */
  public Entry replacing(@Nullable Entry old) {
    return old == null
        ? this
        : new Entry(id, kind, size, replicas, pinned || old.pinned, usedUs, old.leaseEndUs, copies);
  }

  public Entry with(List<ReplicaRef> more) {
    List<ReplicaRef> all = Stream.concat(copies.stream(), more.stream()).toList();
    return new Entry(id, kind, size, replicas, pinned, usedUs, leaseEndUs, all);
  }

  /** Returns it without copies that are lost, or null if that leaves none. */
  public @Nullable Entry without(Predicate<ReplicaRef> lost) {
    List<ReplicaRef> left = copies.stream().filter(lost.negate()).toList();
    return left.isEmpty()
        ? null
        : new Entry(id, kind, size, replicas, pinned, usedUs, leaseEndUs, left);
  }

  /** Returns whether both entries exist and come from the same put. */
  public static boolean areSame(@Nullable Entry one, @Nullable Entry other) {
    return one != null && other != null && one.id == other.id;
  }

  byte[] encode() {
    return Index.newEncoder()
        .putLong(id)
        .putEnum(kind)
        .putLong(size)
        .putInt(replicas)
        .putBoolean(pinned)
        .putLong(usedUs)
        .putLong(leaseEndUs)
        .putList(copies, ReplicaRef::encode)
        .toByteArray();
  }

  static Entry decode(Decoder in) {
    return new Entry(
        in.getLong(),
        in.getEnum(Kind.class),
        in.getLong(),
        in.getInt(1, MAX_REPLICAS),
        in.getBoolean(),
        in.getLong(),
        in.getLong(),
        in.getList(ReplicaRef::decode));
  }
}
