package io.muster.transport;

import java.io.IOException;
import java.net.BindException;

/** The ports that a process may listen on. */
public record PortRange(int first, int last) {
  /** Whichever the system picks. */
  public static final PortRange ANY = only(0);

  /** Listens on a port, or throws {@link BindException}. */
  public interface Binder<T> {
    T bind(int port) throws IOException;
  }

  public static PortRange only(int port) {
    return new PortRange(port, port);
  }

  /** Listens on the first port that is free. */
  public <T> T bind(Binder<T> binder) throws IOException {
    for (int port = first; ; port++) {
      try {
        return binder.bind(port);
      } catch (BindException e) {
        if (port == last) {
          throw first == last
              ? e
              : new BindException(
                  "no port from %d to %d is free: %s; widen MUSTER_PORT_RANGE"
                      .formatted(first, last, e.getMessage()));
        }
      }
    }
  }
}
