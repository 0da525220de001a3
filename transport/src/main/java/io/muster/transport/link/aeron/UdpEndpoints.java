package io.muster.transport.link.aeron;

import io.aeron.driver.DataPacketDispatcher;
import io.aeron.driver.DriverConductorProxy;
import io.aeron.driver.MediaDriver;
import io.aeron.driver.ext.CubicCongestionControl;
import io.aeron.driver.media.ReceiveChannelEndpoint;
import io.aeron.driver.media.SendChannelEndpoint;
import io.aeron.driver.media.UdpChannel;
import io.aeron.driver.media.UdpTransportPoller;
import io.aeron.logbuffer.FrameDescriptor;
import io.aeron.protocol.DataHeaderFlyweight;
import io.aeron.protocol.HeaderFlyweight;
import io.aeron.protocol.NakFlyweight;
import io.aeron.protocol.StatusMessageFlyweight;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.stream.Stream;
import org.agrona.concurrent.NanoClock;
import org.agrona.concurrent.UnsafeBuffer;
import org.agrona.concurrent.status.AtomicCounter;
import org.jspecify.annotations.Nullable;

/**
 * Puts Aeron's sender and receiver on one {@link UdpSocket}, in place of a socket each for every
 * peer. The receiver reads it, and hands the sender its status messages and NAKs: a driver without
 * threads runs the two in turn. Each link gets a {@link CongestionWindow} and a {@link
 * LossRecovery}.
 */
final class UdpEndpoints {
  /** A driver has one endpoint each way, and this only names them. */
  static final String CHANNEL = "aeron:udp?endpoint=127.0.0.1:1";

  /** Where Aeron's frames, of either direction, have the number that their sender gave the link. */
  private static final int OWN_NUMBER_OFFSET = 12;

  private record Link(int number, LossRecovery recovery) {}

  /** Replaced whole, because the driver visits them all in each cycle. */
  private volatile Link[] links = new Link[0];

  private final UnsafeBuffer outgoing = new UnsafeBuffer();

  private final UdpSocket socket;
  private final Runnable onData;
  private @Nullable Sending sending;

  /** Creates endpoints that run {@code onData} for every datagram that may let a link go on. */
  UdpEndpoints(UdpSocket socket, Runnable onData) {
    this.socket = socket;
    this.onData = onData;
  }

  /** Lets the datagrams of a link pass. */
  synchronized void admit(int number, UdpSocket.Peer peer, long roundTripNs) {
    socket.admit(number, peer);
    Link added = new Link(number, new LossRecovery(roundTripNs));
    links = Stream.concat(Stream.of(links), Stream.of(added)).toArray(Link[]::new);
  }

  synchronized void forget(int number) {
    socket.forget(number);
    links = Stream.of(links).filter(link -> link.number != number).toArray(Link[]::new);
  }

  private @Nullable LossRecovery recoveryOf(int number) {
    for (Link link : links) {
      if (link.number == number) {
        return link.recovery;
      }
    }
    return null;
  }

  private int ownNumberIn(ByteBuffer datagram) {
    outgoing.wrap(datagram);
    return outgoing.getInt(datagram.position() + OWN_NUMBER_OFFSET, ByteOrder.LITTLE_ENDIAN);
  }

  MediaDriver.Context install(MediaDriver.Context settings) {
    return settings
        .congestControlSupplier(
            (id,
                channel,
                stream,
                session,
                term,
                mtu,
                control,
                source,
                clock,
                context,
                counters) -> {
              LossRecovery recovery = recoveryOf(stream);
              return new CongestionWindow(
                  new CubicCongestionControl(
                      id, channel, stream, session, term, mtu, control, source, clock, context,
                      counters),
                  mtu,
                  recovery == null ? 0 : recovery.roundTripNs);
            })
        .sendChannelEndpointSupplier(
            (channel, status, context) -> sending = new Sending(channel, status, context))
        .receiveChannelEndpointSupplier(Receiving::new)
        .reResolutionCheckIntervalNs(0);
  }

  private final class Sending extends SendChannelEndpoint {
    private final StatusMessageFlyweight status = new StatusMessageFlyweight();
    private final NakFlyweight nak = new NakFlyweight();
    private final DataHeaderFlyweight data = new DataHeaderFlyweight();
    private final NanoClock clock;
    private @Nullable DriverConductorProxy conductor;

    Sending(UdpChannel channel, AtomicCounter status, MediaDriver.Context context) {
      super(channel, status, context);
      clock = context.senderCachedNanoClock();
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
      int number = ownNumberIn(datagram);
      data.wrap(datagram, datagram.position(), datagram.remaining());
      int length = socket.send(number, datagram);
      LossRecovery recovery = recoveryOf(number);
      boolean isData = data.headerType() <= HeaderFlyweight.HDR_TYPE_DATA && data.frameLength() > 0;
      if (length > 0 && isData && recovery != null) {
        recovery.onSent(data, length, clock.nanoTime());
      }
      return length;
    }

    void sendProbes() {
      for (Link link : links) {
        ByteBuffer probe = link.recovery.takeProbe(clock.nanoTime());
        if (probe != null) {
          socket.send(link.number, probe);
        }
      }
    }

    void onFeedback(int type, UnsafeBuffer frame, int length, InetSocketAddress from) {
      if (type == HeaderFlyweight.HDR_TYPE_SM) {
        status.wrap(frame);
        onStatusMessage(status, frame, length, from, conductor);
      } else if (type == HeaderFlyweight.HDR_TYPE_NAK) {
        nak.wrap(frame);
        LossRecovery recovery = recoveryOf(nak.sessionId());
        if (recovery != null && recovery.admits(nak, clock.nanoTime())) {
          onNakMessage(nak, frame, length, from);
        }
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
      return socket.send(ownNumberIn(datagram), datagram);
    }

    @Override
    public @Nullable InetSocketAddress receive(ByteBuffer buffer) {
      if (sending != null) {
        sending.sendProbes();
      }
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
