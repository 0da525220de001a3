package io.muster.transport;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.net.InetAddress;

/**
 * How to reach one process's end of a group.
 *
 * @param incarnation random for each connect, so that no other process or job can be mistaken for
 *     it
 * @param ip see {@link ListenAddress}
 * @param machine equal for processes that share processors
 * @param host equal for those of them that can map each other's files, unlike two containers
 * @param medium what its links are to be made of, where the peer can do the same
 * @param folder in the host's shared memory, the name of its Aeron folder and the start of its
 *     rings' names
 */
public record PeerAddress(
    long incarnation,
    InetAddress ip,
    int port,
    long machine,
    long host,
    Medium medium,
    String folder) {
  /** What links are made of. */
  public enum Medium {
    IPC,
    UDP,
    TCP,
    RING;

    public boolean isSharedMemory() {
      return this == IPC || this == RING;
    }
  }

  private static final int MAX_FOLDER_BYTES = 80;

  /** Returns the contact of a process that exists only in memory. */
  public static PeerAddress inMemory(long incarnation, long host) {
    return new PeerAddress(
        incarnation, InetAddress.getLoopbackAddress(), 1, host, host, Medium.TCP, "");
  }

  /** Writes the contact. */
  public void encode(Encoder out) {
    out.putLong(incarnation).putBytes(ip.getAddress()).putInt(port);
    out.putLong(machine).putLong(host).putEnum(medium).putString(folder);
  }

  /** Reads a contact. */
  public static PeerAddress decode(Decoder in) {
    return new PeerAddress(
        in.getLong(),
        in.getAddress(),
        in.getInt(1, 65535),
        in.getLong(),
        in.getLong(),
        in.getEnum(Medium.class),
        in.getString(MAX_FOLDER_BYTES));
  }
}
