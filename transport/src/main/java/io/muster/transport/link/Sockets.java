package io.muster.transport.link;

import io.muster.core.internal.Log;
import java.io.Closeable;
import java.io.IOException;

/** Helpers for closing sockets and for writing their addresses. */
public final class Sockets {
  private Sockets() {}

  /** Closes a socket or selector that nothing more is wanted from. */
  public static void close(Closeable closeable) {
    try {
      closeable.close();
    } catch (IOException e) {
      Log.debug("Could not close " + closeable, e);
    }
  }

  /** Returns an address and port as they are written in a URI. */
  public static String format(String host, int port) {
    return (host.contains(":") && !host.startsWith("[") ? "[" + host + "]" : host) + ":" + port;
  }
}
