package io.muster.group.diagnostics;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.List;

/** What one rank has done in one group, at one moment. {@code GroupStats} explains each number. */
public record GroupCounters(
    long collectives,
    long sends,
    long receives,
    long failures,
    long reruns,
    long viewChanges,
    long bytesSent,
    long bytesReceived,
    List<Long> waitedNs) {
  public static final GroupCounters ZERO = new GroupCounters(0, 0, 0, 0, 0, 0, 0, 0, List.of());

  void encode(Encoder out) {
    out.putLong(collectives).putLong(sends).putLong(receives).putLong(failures).putLong(reruns);
    out.putLong(viewChanges).putLong(bytesSent).putLong(bytesReceived).putLongs(waitedNs);
  }

  static GroupCounters decode(Decoder in) {
    return new GroupCounters(
        in.getLong(),
        in.getLong(),
        in.getLong(),
        in.getLong(),
        in.getLong(),
        in.getLong(),
        in.getLong(),
        in.getLong(),
        in.getLongs());
  }
}
