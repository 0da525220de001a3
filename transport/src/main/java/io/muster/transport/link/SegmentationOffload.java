package io.muster.transport.link;

import static io.muster.transport.link.NativeSockets.IPPROTO_UDP;

import java.io.IOException;
import java.nio.channels.DatagramChannel;
import org.jspecify.annotations.Nullable;

/**
 * Linux's segmentation offload for a UDP socket. With it, one send hands the kernel many datagrams
 * of one length, and one receive may bring many. They are separate packets on the wire, but pass
 * the network stack together, as TCP's do.
 */
public final class SegmentationOffload {
  private static final int UDP_SEGMENT = 103;
  private static final int UDP_GRO = 104;

  private final DatagramChannel channel;
  private final int descriptor;

  /** The length at which the kernel cuts what is sent, or zero if it does not. */
  private int segmentBytes;

  private SegmentationOffload(DatagramChannel channel, int descriptor) {
    this.channel = channel;
    this.descriptor = descriptor;
  }

  /** Lets a bound channel receive joined datagrams. Returns null if this system cannot. */
  public static @Nullable SegmentationOffload enable(DatagramChannel channel) throws IOException {
    int descriptor = NativeSockets.descriptorOf(channel);
    return Libc.setSocketOption(descriptor, IPPROTO_UDP, UDP_GRO, 1)
        ? new SegmentationOffload(channel, descriptor)
        : null;
  }

  /** Has the kernel cut what is sent at this length, or not at all if it is zero. */
  public void cutAt(int bytes) throws IOException {
    if (bytes != segmentBytes) {
      // The descriptor of a closed channel may be another's by now.
      if (!channel.isOpen() || !Libc.setSocketOption(descriptor, IPPROTO_UDP, UDP_SEGMENT, bytes)) {
        throw new IOException("the kernel refuses a segment of " + bytes + " bytes");
      }
      segmentBytes = bytes;
    }
  }
}
