package io.muster.transport;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import io.muster.transport.wire.WireException;
import java.net.InetAddress;
import java.net.UnknownHostException;

/**
 * How to reach one process's end of a group.
 *
 * @param incarnation random for each connect, so that no other process or job can be mistaken for
 *     it
 * @param machine equal for processes that share processors
 * @param sharedMemory equal for processes that can map each other's files; zero if it will not
 * @param folder the name of its folder in that shared memory
 */
public record Contact(
    long incarnation,
    InetAddress address,
    int controlPort,
    int dataPort,
    long machine,
    long sharedMemory,
    String folder) {
  private static final int MAX_FOLDER_BYTES = 80;

  /** Writes the contact. */
  public void encode(Encoder out) {
    out.putLong(incarnation).putBytes(address.getAddress()).putInt(controlPort).putInt(dataPort);
    out.putLong(machine).putLong(sharedMemory).putString(folder);
  }

  /** Reads a contact. */
  public static Contact decode(Decoder in) {
    try {
      return new Contact(
          in.getLong(),
          InetAddress.getByAddress(in.getBytes(16)),
          in.getInt(1, 65535),
          in.getInt(1, 65535),
          in.getLong(),
          in.getLong(),
          in.getString(MAX_FOLDER_BYTES));
    } catch (UnknownHostException e) {
      throw new WireException("an address that is neither IPv4 nor IPv6");
    }
  }
}
