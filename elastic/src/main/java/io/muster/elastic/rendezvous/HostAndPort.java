package io.muster.elastic.rendezvous;

import java.net.URI;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** The host and the port of a URI. An IPv6 address keeps its brackets. */
public record HostAndPort(String host, int port) {
  /** {@link URI#getHost} is null for a name with an underscore, which many containers have. */
  private static final Pattern LENIENT = Pattern.compile("([\\w.-]+):(\\d{1,5})");

  /** Returns an empty host and the port -1 for what a URI lacks. */
  public static HostAndPort of(URI uri) {
    if (uri.getHost() != null) {
      return new HostAndPort(uri.getHost(), uri.getPort());
    }
    Matcher parts = LENIENT.matcher(String.valueOf(uri.getAuthority()));
    return parts.matches()
        ? new HostAndPort(parts.group(1), Integer.parseInt(parts.group(2)))
        : new HostAndPort("", -1);
  }

  boolean isValid() {
    return !host.isEmpty() && port > 0 && port <= 65535;
  }
}
