package io.muster.transport.link.aeron;

import io.aeron.ExclusivePublication;
import io.aeron.Subscription;
import io.aeron.driver.Configuration;
import io.aeron.driver.MediaDriver;
import io.muster.core.internal.Threads;
import io.muster.transport.host.ShmDirectory;
import io.muster.transport.link.LinkContext;
import io.muster.transport.link.ShmBudget;
import java.io.IOException;
import java.net.Inet6Address;
import java.net.InetAddress;
import java.net.NetworkInterface;
import java.net.SocketException;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;

/**
 * Aeron UDP for all of a rank's links. Callers run it as they send and receive. A lost datagram
 * must be sent again even after its sender's call has returned, so a thread runs it when nobody
 * else has.
 */
final class UdpDriver implements AeronProvider.Driver {
  /** Half a term may be on its way. The shortest fills 20 Gbit/s at a round trip of 100 us. */
  private static final int MIN_TERM_BYTES = 512 << 10;

  private static final int MAX_TERM_BYTES = 8 << 20;

  /** A longer path gets a term that lets it carry 10 Gbit/s, if shared memory is spare. */
  private static final double BYTES_PER_NS = 1.25;

  private static final int MAX_DATAGRAM_BYTES = 32 << 10;
  private static final int MAX_CYCLES_PER_PUMP = 256;
  private static final long NAK_REPEAT_NS = TimeUnit.MILLISECONDS.toNanos(2);
  private static final long BUSY_PERIOD_NS = TimeUnit.MILLISECONDS.toNanos(2);
  private static final long QUIET_PERIOD_NS = TimeUnit.MILLISECONDS.toNanos(50);

  /** For how many short periods after the last use the background thread keeps that pace. */
  private static final int BUSY_PERIODS = 150;

  final UdpSocket socket;

  private final ShmBudget budget;
  private final UdpEndpoints endpoints;
  private final Selector selector;
  private final AeronDriver aeron;
  private final AtomicInteger lastNumber = new AtomicInteger();
  private final Thread backgroundThread;

  /** Whether the rank sleeps on the selector, or is about to. */
  private volatile boolean asleep;

  /** Whether a datagram has come of which a sleeping rank has not been told. */
  private volatile boolean received;

  /** Whether frames have moved since the background thread last looked. */
  private volatile boolean used;

  private volatile boolean closed;

  /** Starts a driver whose datagrams end a sleep on the selector. */
  UdpDriver(LinkContext local) throws IOException {
    budget = local.budget().join();
    selector = local.selector();
    Runnable loop = this::runInBackground;
    backgroundThread = Threads.daemon("udp", () -> local.faults().supervise(loop));
    String folderName = ShmDirectory.folderName(local.self().incarnation());
    socket = new UdpSocket(local.self().ip(), local.ports());
    endpoints = new UdpEndpoints(socket, () -> received = true);
    try {
      aeron = new AeronDriver(folderName, budget, linkBytes(MIN_TERM_BYTES), settings());
    } catch (IOException e) {
      socket.close();
      throw e;
    }
    // This keeps Aeron from closing its receiver, and the socket, with the last link.
    aeron.request(client -> client.addSubscription(UdpEndpoints.CHANNEL, 0));
    socket.channel.register(selector, SelectionKey.OP_READ);
    selector.wakeup();
    try {
      backgroundThread.start();
    } catch (OutOfMemoryError e) {
      close();
      throw e;
    }
  }

  /** Aeron would keep each window within the socket's buffer, but here congestion control does. */
  private MediaDriver.Context settings() {
    return endpoints
        .install(new MediaDriver.Context())
        .publicationTermBufferLength(MIN_TERM_BYTES)
        .socketRcvbufLength(MAX_TERM_BYTES / 2)
        .initialWindowLength(MAX_TERM_BYTES / 2)
        .nakUnicastRetryDelayRatio(NAK_REPEAT_NS / Configuration.NAK_UNICAST_DELAY_DEFAULT_NS)
        .retransmitUnicastLingerNs(NAK_REPEAT_NS)
        .publicationLingerTimeoutNs(0);
  }

  /** Returns the longest datagram of Aeron's that fits a packet on an interface. */
  static int datagramBytes(InetAddress local) throws SocketException {
    NetworkInterface nic = NetworkInterface.getByInetAddress(local);
    int headers = (local instanceof Inet6Address ? 40 : 20) + 8 + UdpSocket.OVERHEAD_BYTES;
    return Math.min((nic == null ? 1500 : nic.getMTU()) - headers, MAX_DATAGRAM_BYTES) & -32;
  }

  /** Returns this end's number for a new link. */
  int nextNumber() {
    return lastNumber.incrementAndGet();
  }

  /** Returns the shared memory of a link: a log each way. */
  private static long linkBytes(int termBytes) {
    return 2 * (3L * termBytes + 8192);
  }

  /** Reserves a link's shared memory, and returns the longest term that this end allows it. */
  int reserveTerm(long roundTripNs) throws IOException {
    long least = linkBytes(MIN_TERM_BYTES);
    budget.reserve(least, AeronDriver.describeNeed(least));
    int wanted =
        Math.clamp((long) (2 * roundTripNs * BYTES_PER_NS), MIN_TERM_BYTES, MAX_TERM_BYTES);
    int termBytes = Integer.highestOneBit(wanted);
    while (termBytes > MIN_TERM_BYTES
        && !budget.reserveIfSpare(linkBytes(termBytes) - least, budget.groupSize * least)) {
      termBytes /= 2;
    }
    return termBytes;
  }

  /** Returns the term that both ends allow, and keeps only that one reserved. */
  int agreeOnTerm(int reservedBytes, int peersBytes) {
    int termBytes = Integer.highestOneBit(Math.clamp(peersBytes, MIN_TERM_BYTES, reservedBytes));
    budget.refund(linkBytes(reservedBytes) - linkBytes(termBytes));
    return termBytes;
  }

  /**
   * Makes a link's two streams, which have yet to connect. Only Muster's own threads may call it.
   */
  UdpLink open(int number, UdpSocket.Peer peer, int termBytes, long roundTripNs)
      throws IOException {
    endpoints.admit(number, peer, roundTripNs);
    String channel =
        UdpEndpoints.CHANNEL
            + "|session-id="
            + number
            + "|mtu="
            + peer.datagramBytes()
            + "|term-length="
            + termBytes;
    return aeron.request(
        client ->
            new UdpLink(
                this,
                client.addSubscription(UdpEndpoints.CHANNEL, number),
                client.addExclusivePublication(channel, peer.number())));
  }

  /** Closes a link without telling the peer, which would drop the frames that it has not read. */
  void close(Subscription in, ExclusivePublication out) {
    release(in.streamId(), out.termBufferLength());
    in.close();
    out.revoke();
  }

  /** Forgets a link, opened or not, and gives back its shared memory. */
  void release(int number, int termBytes) {
    endpoints.forget(number);
    budget.refund(linkBytes(termBytes));
  }

  /** Sends what may be sent, and reads what has come. */
  @Override
  public void pump() {
    int cycles = 0;
    while (cycles < MAX_CYCLES_PER_PUMP && (aeron.pump() || socket.hasBatch())) {
      cycles++;
    }
    // A thread that is running the driver will do this itself, once the datagram is in a log.
    if (received && !aeron.isRunning()) {
      received = false;
      // The socket is empty now, but the datagram may be for a link that the rank has already
      // checked.
      if (asleep) {
        selector.wakeup();
      }
    }
  }

  /** Notes that frames have moved, so that some may need to be sent or asked for again. */
  void onUse() {
    if (!used) {
      used = true;
    }
  }

  /** Runs the driver and its client once. Only Muster's own threads may call it. */
  void runOnce() {
    pump();
    aeron.runClient();
  }

  private void runInBackground() {
    for (int busyPeriods = 0; !closed; busyPeriods = Math.max(0, busyPeriods - 1)) {
      if (used) {
        used = false;
        busyPeriods = BUSY_PERIODS;
      }
      LockSupport.parkNanos(busyPeriods > 0 ? BUSY_PERIOD_NS : QUIET_PERIOD_NS);
      Thread.interrupted(); // Not Muster's doing, and Aeron's client would not survive it.
      runOnce();
    }
  }

  @Override
  public void setAsleep(boolean asleep) {
    this.asleep = asleep;
    if (!asleep) {
      pump(); // Otherwise a datagram that is for no link would end every sleep at once.
    }
  }

  @Override
  public void close() {
    closed = true;
    LockSupport.unpark(backgroundThread);
    Threads.join(backgroundThread);
    aeron.close();
    socket.close();
  }
}
