package io.muster.state;

import io.muster.state.internal.Commit;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import org.jspecify.annotations.Nullable;

/**
 * What a rank tells the others in each exchange of an {@link ElasticState}.
 *
 * @param steps how many steps its program has asked for
 * @param stopping whether its JVM has been asked to stop
 * @param expectsPreemptions whether another rank has just been asked to, so that more may follow
 * @param hasLoaded whether it knows that the job has looked for its checkpoint
 * @param hasSaved whether it knows that the checkpoint has this step
 * @param isFresh whether its state is still as its program has initialized it
 * @param commit null unless the job needs all ranks
 */
record SyncReport(
    long steps,
    boolean stopping,
    boolean expectsPreemptions,
    boolean hasLoaded,
    boolean hasSaved,
    boolean isFresh,
    Commit.@Nullable Status commit) {
  byte[] encode() {
    Encoder out = new Encoder().putLong(steps).putBoolean(stopping).putBoolean(expectsPreemptions);
    out.putBoolean(hasLoaded).putBoolean(hasSaved).putBoolean(isFresh).putBoolean(commit != null);
    if (commit != null) {
      commit.encode(out);
    }
    return out.toByteArray();
  }

  static SyncReport decode(byte[] bytes) {
    Decoder in = new Decoder(bytes);
    return new SyncReport(
        in.getLong(),
        in.getBoolean(),
        in.getBoolean(),
        in.getBoolean(),
        in.getBoolean(),
        in.getBoolean(),
        in.getBoolean() ? Commit.Status.decode(in) : null);
  }
}
