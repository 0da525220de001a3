package io.muster.spawn;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import org.jspecify.annotations.Nullable;

/**
 * Where the ranks' lines go. Each line is one write, so that lines never mix. A slow reader holds
 * the ranks up, as it would any Unix tool, and loses nothing.
 */
public final class JobOutput {
  private final OutputStream out;
  private final OutputStream err;
  private volatile @Nullable IOException failure;
  private volatile Runnable onFailure = () -> {};

  public JobOutput(OutputStream out, OutputStream err) {
    this.out = out;
    this.err = err;
  }

  /** Sets what is run after the first write that fails. Later lines are dropped. */
  public void onFailure(Runnable listener) {
    onFailure = listener;
  }

  /** Returns why some output was lost, if any was. */
  public @Nullable IOException failure() {
    return failure;
  }

  /** Writes a line after a prefix. It copies bytes, and so assumes no encoding. */
  synchronized void write(boolean isError, String prefix, byte[] line) {
    if (failure != null) {
      return;
    }
    ByteArrayOutputStream whole = new ByteArrayOutputStream(prefix.length() + line.length + 1);
    whole.writeBytes(prefix.getBytes(StandardCharsets.US_ASCII));
    whole.writeBytes(line);
    if (line[line.length - 1] != '\n' && line[line.length - 1] != '\r') {
      whole.write('\n');
    }
    try {
      OutputStream target = isError ? err : out;
      whole.writeTo(target);
      target.flush();
    } catch (IOException e) {
      failure = e;
      onFailure.run();
    }
  }
}
