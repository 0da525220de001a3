package io.muster.state.internal;

import io.muster.ProcessGroup;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/** Has one rank work on a file, and then every member end as that rank did. */
final class SharedOutcome {
  interface FileTask<T> {
    @Nullable T run() throws IOException;
  }

  private enum Ending {
    YES,
    NO,
    CANNOT_USE_FILE,
    REFUSED
  }

  private final ProcessGroup group;
  private final int worker;
  private @Nullable Exception failure;

  SharedOutcome(ProcessGroup group, int worker) {
    this.group = group;
    this.worker = worker;
  }

  /** Runs the task if this rank is the worker. Returns null if it is not, or if the task fails. */
  <T> @Nullable T attempt(FileTask<T> task) {
    try {
      return group.rank() == worker ? task.run() : null;
    } catch (IOException | IllegalArgumentException e) {
      failure = e;
      return null;
    }
  }

  /** Returns the worker's answer, or throws its failure. A collective. */
  boolean share(boolean answer) throws IOException {
    Ending own =
        failure == null
            ? (answer ? Ending.YES : Ending.NO)
            : failure instanceof IOException ? Ending.CANNOT_USE_FILE : Ending.REFUSED;
    Encoder out =
        Encoder.of(own).putString(failure == null ? "" : String.valueOf(failure.getMessage()));
    Decoder in = new Decoder(group.broadcastBytes(out.toByteArray(), worker));
    return switch (in.getEnum(Ending.class)) {
      case YES -> true;
      case NO -> false;
      case CANNOT_USE_FILE -> throw new IOException(in.getString(Decoder.MAX_TEXT_BYTES), failure);
      case REFUSED ->
          throw new IllegalArgumentException(in.getString(Decoder.MAX_TEXT_BYTES), failure);
    };
  }
}
