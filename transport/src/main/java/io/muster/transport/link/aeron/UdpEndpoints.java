package io.muster.transport.link.aeron;

import io.aeron.driver.DataPacketDispatcher;
import io.aeron.driver.DriverConductorProxy;
import io.aeron.driver.MediaDriver;
import io.aeron.driver.media.ReceiveChannelEndpoint;
import io.aeron.driver.media.SendChannelEndpoint;
import io.aeron.driver.media.UdpChannel;
import io.aeron.driver.media.UdpTransportPoller;
import io.aeron.logbuffer.FrameDescriptor;
import io.aeron.protocol.HeaderFlyweight;
import io.aeron.protocol.NakFlyweight;
import io.aeron.protocol.StatusMessageFlyweight;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import org.agrona.concurrent.UnsafeBuffer;
import org.agrona.concurrent.status.AtomicCounter;
import org.jspecify.annotations.Nullable;

/**
 * Puts Aeron's sender and receiver on one {@link UdpSocket}, in place of a socket each for every
 * peer. The receiver reads it, and hands the sender its status messages and NAKs: a driver without
 * threads runs the two in turn.
 */
final class UdpEndpoints {
  /** A driver has one endpoint each way, and this only names them. */
  static final String CHANNEL = "aeron:udp?endpoint=127.0.0.1:1";

  private final UdpSocket socket;
  private final Runnable onData;
  private @Nullable Sending sending;

  /** Creates endpoints that run {@code onData} for every datagram that may let a link go on. */
  UdpEndpoints(UdpSocket socket, Runnable onData) {
    this.socket = socket;
    this.onData = onData;
  }

  MediaDriver.Context install(MediaDriver.Context settings) {
    return settings
        .sendChannelEndpointSupplier(
            (channel, status, context) -> sending = new Sending(channel, status, context))
        .receiveChannelEndpointSupplier(Receiving::new)
        .reResolutionCheckIntervalNs(0);
  }

  private final class Sending extends SendChannelEndpoint {
    private final StatusMessageFlyweight status = new StatusMessageFlyweight();
    private final NakFlyweight nak = new NakFlyweight();
    private @Nullable DriverConductorProxy conductor;

    Sending(UdpChannel channel, AtomicCounter status, MediaDriver.Context context) {
      super(channel, status, context);
    }

    @Override
    public void openChannel(DriverConductorProxy conductor) {
      this.conductor = conductor;
    }

    @Override
    public String bindAddressAndPort() {
      return "";
    }

    @Override
    public void registerForRead(UdpTransportPoller poller) {}

    @Override
    public int send(ByteBuffer datagram) {
      return socket.send(datagram);
    }

    void onFeedback(int type, UnsafeBuffer frame, int length, InetSocketAddress from) {
      if (type == HeaderFlyweight.HDR_TYPE_SM) {
        status.wrap(frame);
        onStatusMessage(status, frame, length, from, conductor);
      } else if (type == HeaderFlyweight.HDR_TYPE_NAK) {
        nak.wrap(frame);
        onNakMessage(nak, frame, length, from);
      }
    }
  }

  private final class Receiving extends ReceiveChannelEndpoint {
    Receiving(
        UdpChannel channel,
        DataPacketDispatcher dispatcher,
        AtomicCounter status,
        MediaDriver.Context context) {
      super(channel, dispatcher, status, context);
    }

    @Override
    public void openDatagramChannel(AtomicCounter status) {
      receiveDatagramChannel = socket.channel;
    }

    @Override
    public int sendTo(ByteBuffer datagram, InetSocketAddress ignored) {
      return socket.send(datagram);
    }

    @Override
    public @Nullable InetSocketAddress receive(ByteBuffer buffer) {
      try {
        UdpSocket.Peer peer = socket.receive(buffer);
        return peer == null ? null : peer.address();
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }

    @Override
    public void receiveHook(UnsafeBuffer frame, int length, InetSocketAddress from) {
      if (sending != null) {
        sending.onFeedback(FrameDescriptor.frameType(frame, 0), frame, length, from);
      }
      onData.run();
    }
  }
}
