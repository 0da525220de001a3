package io.muster.elastic.rendezvous;

import io.muster.transport.Addresses;
import io.muster.transport.ListenAddress;
import io.muster.transport.wire.Signer;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * Where one job's server is. A board holds a few, each signed, so that a process with another
 * secret can neither mislead a job nor displace its record.
 *
 * @param address as in a {@link ListenAddress}
 */
record ServerRecord(InetAddress address, int port, long serverId) {
  private static final String SEPARATOR = ";";
  private static final int MAX_OTHERS = 4;
  private static final Pattern SIGNED =
      Pattern.compile("(([0-9a-f.:]{2,39}) (\\d{1,5}) ([0-9a-f]{16})) ([0-9a-f]{32})");

  /**
   * What a board holds.
   *
   * @param others the entries that this process's secret has not signed, the latest first
   */
  record Contents(@Nullable ServerRecord own, List<String> others) {
    /** Reads a board's text. What is not a notice is left out. */
    static Contents parse(String text, Signer signer) {
      ServerRecord own = null;
      List<String> others = new ArrayList<>();
      for (String entry : text.split(SEPARATOR, -1)) {
        Matcher parts = SIGNED.matcher(entry);
        if (!parts.matches()) {
          continue;
        }
        if (signer.verify(0, bytes(parts.group(1)), HexFormat.of().parseHex(parts.group(5)))) {
          own = of(parts);
        } else if (others.size() < MAX_OTHERS) {
          others.add(entry);
        }
      }
      return new Contents(own, others);
    }

    /** Without a secret anybody can sign, so even what is signed may be nonsense. */
    private static @Nullable ServerRecord of(Matcher parts) {
      try {
        InetSocketAddress at =
            new InetSocketAddress(
                InetAddress.ofLiteral(parts.group(2)), Integer.parseInt(parts.group(3)));
        return new ServerRecord(
            at.getAddress(), at.getPort(), HexFormat.fromHexDigitsToLong(parts.group(4)));
      } catch (IllegalArgumentException malformed) {
        return null;
      }
    }

    /** Returns the board's text with another notice in place of this job's, or with none. */
    String with(@Nullable ServerRecord record, Signer signer) {
      List<String> entries = new ArrayList<>(others);
      if (record != null) {
        String text =
            "%s %s %016x"
                .formatted(Addresses.literal(record.address), record.port, record.serverId);
        entries.addFirst(text + " " + HexFormat.of().formatHex(signer.tag(0, bytes(text))));
      }
      return String.join(SEPARATOR, entries);
    }

    private static ByteBuffer bytes(String text) {
      return StandardCharsets.US_ASCII.encode(text);
    }
  }
}
