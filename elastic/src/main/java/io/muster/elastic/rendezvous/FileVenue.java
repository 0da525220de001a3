package io.muster.elastic.rendezvous;

import io.muster.core.RendezvousException;
import io.muster.transport.control.EventLoop;
import java.io.IOException;
import java.lang.System.Logger.Level;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HexFormat;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * {@code file:///path}. Whichever rank comes first runs the server on a free port, and writes its
 * address to the file. A notice whose server is gone, say from a killed job, is replaced.
 */
final class FileVenue implements Venue {
  private static final Pattern NOTICE = Pattern.compile("([0-9a-f.:]+) (\\d{1,5}) ([0-9a-f]{16})");

  private final EventLoop loop;
  private final NoticeFile file;
  private final InetAddress bindAddress;

  private @Nullable RendezvousServer server;
  private String ownNotice = "";
  private String lastNotice = "";
  private String staleNotice = "";

  FileVenue(EventLoop loop, Path path, InetAddress bindAddress) {
    this.loop = loop;
    this.bindAddress = bindAddress;
    file = new NoticeFile(Files.isDirectory(path) ? path.resolve("muster.rendezvous") : path);
  }

  @Override
  public Whereabouts locate(Claim.Role role) {
    lastNotice =
        file.update(
            notice ->
                role != Claim.Role.JOINER
                        && (!NOTICE.matcher(notice).matches() || notice.equals(staleNotice))
                    ? host()
                    : notice);
    Matcher parts = NOTICE.matcher(lastNotice);
    if (!parts.matches()) {
      return new Whereabouts(List.of(), RendezvousServer.ANY);
    }
    InetSocketAddress address =
        new InetSocketAddress(
            InetAddress.ofLiteral(parts.group(1)), Integer.parseInt(parts.group(2)));
    return new Whereabouts(List.of(address), HexFormat.fromHexDigitsToLong(parts.group(3)));
  }

  private String host() {
    if (server == null) {
      try {
        server = RendezvousServer.start(loop, List.of(bindAddress), 0);
      } catch (IOException e) {
        throw new RendezvousException(
            "Cannot listen on "
                + bindAddress.getHostAddress()
                + ". Set MUSTER_BIND_ADDRESS to an address of this host.",
            e);
      }
      ownNotice =
          "%s %s %016x"
              .formatted(
                  bindAddress.getHostAddress().replaceFirst("%.*", ""), server.port(), server.id());
    }
    return ownNotice;
  }

  @Override
  public void onAbsent(Whereabouts tried, boolean occupied) {
    staleNotice = lastNotice;
  }

  @Override
  public boolean hasMoved() {
    return !file.update(notice -> notice).equals(lastNotice);
  }

  @Override
  public String adviceWhenAbsent() {
    return "The process named in the file does not answer. Delete the file if its job is over.";
  }

  @Override
  public void close() {
    if (server != null) {
      server.close();
      try {
        file.update(notice -> notice.equals(ownNotice) ? "" : notice);
      } catch (RendezvousException e) {
        System.getLogger("io.muster").log(Level.DEBUG, "Could not remove the rendezvous file.", e);
      }
    }
  }
}
