package io.muster.transport;

import java.io.IOException;
import java.net.BindException;
import java.util.stream.Stream;

/** The ports that a process may listen on. */
public record PortRange(int first, int last) {
  /** Any port that the system picks. */
  public static final PortRange ANY = only(0);

  /** Listens on a port, or throws {@link BindException}. */
  public interface Binder<T> {
    T bind(int port) throws IOException;
  }

  public static PortRange only(int port) {
    return new PortRange(port, port);
  }

  /** Returns a range that a user has given. */
  public static PortRange checked(int first, int last) {
    if (first < 1 || last < first || last > 65535) {
      throw new IllegalArgumentException(
          "The port range is %d-%d. Give two ports from 1 to 65535, the lower first."
              .formatted(first, last));
    }
    return new PortRange(first, last);
  }

  /** Reads two numbers. {@link #checked} says whether they are a range of ports. */
  public static PortRange parse(String text) {
    String[] ends = text.strip().split("\\s*[-:\\u2013]\\s*", -1);
    if (ends.length != 2 || !Stream.of(ends).allMatch(end -> end.matches("\\d{1,6}"))) {
      throw new IllegalArgumentException("Give the first and the last port, like 40000-40099.");
    }
    return new PortRange(Integer.parseInt(ends[0]), Integer.parseInt(ends[1]));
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
