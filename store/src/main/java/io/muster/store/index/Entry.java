package io.muster.store.index;

import io.muster.transport.wire.Decoder;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.List;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * What the index knows of one value. Times are microseconds by the clock of whoever set them. They
 * decide only what is kept, and never what is read.
 *
 * @param id random for each put
 * @param replicas how many copies there ought to be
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
   * Returns it as just read. A lease that is renewed runs a tenth longer, so that most reads of a
   * hot key write nothing.
   */
  public Entry leased(long leaseUs) {
    long nowUs = nowUs();
    long slackUs = leaseEndUs > nowUs ? leaseUs / 10 : 0;
    return nowUs - usedUs < slackUs && leaseEndUs - nowUs >= leaseUs
        ? this
        : new Entry(
            id,
            kind,
            size,
            replicas,
            pinned,
            nowUs,
            Math.max(leaseEndUs, nowUs + leaseUs + slackUs),
            copies);
  }

  public Entry pinned(boolean now) {
    return new Entry(id, kind, size, replicas, now, usedUs, leaseEndUs, copies);
  }

  /** Returns it in the place of another, whose pin and lease it inherits. */
  public Entry replacing(@Nullable Entry old) {
    return old == null
        ? this
        : new Entry(id, kind, size, replicas, pinned || old.pinned, usedUs, old.leaseEndUs, copies);
  }

  public Entry with(List<ReplicaRef> more) {
    return new Entry(
        id,
        kind,
        size,
        replicas,
        pinned,
        usedUs,
        leaseEndUs,
        Stream.concat(copies.stream(), more.stream()).toList());
  }

  /** Returns it without copies that are lost, or null if that leaves none. */
  public @Nullable Entry without(Predicate<ReplicaRef> lost) {
    List<ReplicaRef> left = copies.stream().filter(lost.negate()).toList();
    return left.isEmpty()
        ? null
        : new Entry(id, kind, size, replicas, pinned, usedUs, leaseEndUs, left);
  }

  /** Returns whether the two are of one put. */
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
