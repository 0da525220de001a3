package io.muster.transport;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.net.InetAddress;
import java.util.Collections;
import java.util.Map;
import java.util.TreeMap;

/**
 * How to reach one process's end of a group.
 *
 * @param incarnation the random id of one connect, so that no other process or job can be mistaken
 *     for this one
 * @param ip what the process advertises; see {@link ListenAddress}
 * @param port where it accepts control connections, and sockets for links
 * @param machine equal for processes that share processors
 * @param host equal for those of them that can map each other's files, unlike two containers
 * @param process its pid namespace and pid
 * @param cpus the processors of that machine that it may use
 * @param transports by name, each transport that it can use, with an address that only that
 *     transport understands
 */
public record PeerAddress(
    long incarnation,
    InetAddress ip,
    int port,
    long machine,
    long host,
    long process,
    CpuSet cpus,
    Map<String, String> transports) {
  private static final int MAX_TRANSPORTS = 8;
  private static final int MAX_TEXT_BYTES = 80;

  /** Sorts the transports, so that equal addresses have equal bytes. */
  public PeerAddress {
    transports = Collections.unmodifiableMap(new TreeMap<>(transports));
  }

  /** Returns the address of a process that exists only in memory. */
  public static PeerAddress inMemory(long incarnation, long host) {
    return new PeerAddress(
        incarnation,
        InetAddress.getLoopbackAddress(),
        1,
        host,
        host,
        0,
        CpuSet.ofFirst(1),
        Map.of());
  }

  /** Returns the process's address for a transport, which is empty if it has none. */
  public String addressFor(String transport) {
    return transports.getOrDefault(transport, "");
  }

  public void encode(Encoder out) {
    out.putLong(incarnation).putBytes(ip.getAddress()).putInt(port);
    out.putLong(machine).putLong(host).putLong(process);
    cpus.encode(out);
    out.putInt(transports.size());
    for (String name : transports.keySet()) {
      out.putString(name).putString(addressFor(name));
    }
  }

  public static PeerAddress decode(Decoder in) {
    return new PeerAddress(
        in.getLong(),
        in.getAddress(),
        in.getInt(1, 65535),
        in.getLong(),
        in.getLong(),
        in.getLong(),
        CpuSet.decode(in),
        decodeTransports(in));
  }

  private static Map<String, String> decodeTransports(Decoder in) {
    Map<String, String> transports = new TreeMap<>();
    for (int left = in.getInt(0, MAX_TRANSPORTS); left > 0; left--) {
      transports.put(in.getString(MAX_TEXT_BYTES), in.getString(MAX_TEXT_BYTES));
    }
    return transports;
  }
}
