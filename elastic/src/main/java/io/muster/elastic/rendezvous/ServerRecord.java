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
 * Where one job's rendezvous server is. A store holds a few such records, each signed with its
 * job's secret, so that a process with another secret can neither mislead a job nor displace its
 * record.
 *
 * @param address where the server listens, as {@link ListenAddress#ip} gives it
 */
record ServerRecord(InetAddress address, int port, long serverId) {
  private static final String SEPARATOR = ";";
  private static final int MAX_OTHERS = 4;
  private static final Pattern SIGNED =
      Pattern.compile("(([0-9a-f.:]{2,39}) (\\d{1,5}) ([0-9a-f]{16})) ([0-9a-f]{32})");

  /**
   * What a store holds.
   *
   * @param own the record that this process's secret has signed, if any
   * @param others the entries that this process's secret has not signed, the latest first
   */
  record Contents(@Nullable ServerRecord own, List<String> others) {
    /** Reads a store's text. Whatever is not a record is left out. */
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

    /** Without a secret anybody can sign, so even what is signed may be malformed. */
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

    /** Returns the store's text with another record in place of this job's, or with none. */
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
