package io.muster.tests.provider;

import static java.nio.charset.StandardCharsets.US_ASCII;

import io.muster.spi.RendezvousStore;
import io.muster.spi.RendezvousStoreProvider;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.net.URI;

/** A third party's scheme, {@code lockfile:///path}, which keeps the text in a locked file. */
public final class LockFileProvider implements RendezvousStoreProvider {
  @Override
  public String scheme() {
    return "lockfile";
  }

  @Override
  public RendezvousStore open(URI uri) {
    if (uri.getPath() == null || uri.getPath().isEmpty()) {
      throw new IllegalArgumentException("Write " + uri + " like lockfile:///shared/job-17.");
    }
    return (expected, next) -> compareAndSet(uri.getPath(), expected, next);
  }

  private static synchronized String compareAndSet(String path, String expected, String next)
      throws IOException {
    try (RandomAccessFile file = new RandomAccessFile(path, "rw");
        var _ = file.getChannel().lock()) {
      byte[] bytes = new byte[(int) Math.min(file.length(), RendezvousStore.MAX_BYTES)];
      file.readFully(bytes);
      String text = new String(bytes, US_ASCII);
      if (!text.equals(expected)) {
        return text;
      }
      file.setLength(0);
      file.write(next.getBytes(US_ASCII));
      return next;
    }
  }
}
