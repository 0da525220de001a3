package io.muster.transport.link;

import java.io.Closeable;
import java.io.IOException;
import java.lang.System.Logger.Level;

/** Helpers for closing sockets and for writing their addresses. */
public final class Sockets {
  private Sockets() {}

  /** Closes a socket or selector that nothing more is wanted from. */
  public static void close(Closeable closeable) {
    try {
      closeable.close();
    } catch (IOException e) {
      System.getLogger("io.muster").log(Level.DEBUG, "Could not close " + closeable, e);
    }
  }

  /** Returns an address and port as they are written in a URI. */
  public static String format(String host, int port) {
    return (host.contains(":") && !host.startsWith("[") ? "[" + host + "]" : host) + ":" + port;
  }
}
