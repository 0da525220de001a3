package io.muster.transport.control;

import io.muster.core.internal.Threads;
import io.muster.transport.BackgroundFaults;
import io.muster.transport.PortRange;
import io.muster.transport.wire.Secret;
import io.muster.transport.wire.WireException;
import io.netty.bootstrap.Bootstrap;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.ByteBufAllocator;
import io.netty.buffer.UnpooledByteBufAllocator;
import io.netty.channel.Channel;
import io.netty.channel.ChannelFactory;
import io.netty.channel.ChannelFuture;
import io.netty.channel.ChannelInitializer;
import io.netty.channel.ChannelOption;
import io.netty.channel.ConnectTimeoutException;
import io.netty.channel.ServerChannel;
import io.netty.channel.SingleThreadIoEventLoop;
import io.netty.channel.nio.NioIoHandler;
import java.io.IOException;
import java.net.ConnectException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.channels.SocketChannel;
import java.time.Duration;
import java.util.concurrent.Future;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * One daemon thread, and the connections and listening ports that it serves. The thread outlives
 * whatever its tasks throw, and reports that to {@link #faults}.
 */
public final class EventLoop implements AutoCloseable {
  /** A listening port. */
  public record Server(InetSocketAddress address, Runnable closer) {
    /** Frees the port. Accepted connections stay open. */
    public void close() {
      closer.run();
    }
  }

  private static final int CONNECT_TIMEOUT_MS = 5000;

  /** How long a dialled connection may take to prove the secret. */
  private static final Duration PROOF_TIMEOUT = Duration.ofSeconds(30);

  /** Messages are small and rare: pools would only cost start-up time and idle memory. */
  private static final ByteBufAllocator ALLOCATOR = new UnpooledByteBufAllocator(false);

  private final Secret secret;
  private final PendingHandshakes pendingHandshakes = new PendingHandshakes(this);
  private final SingleThreadIoEventLoop loop;
  private final BackgroundFaults faults = new BackgroundFaults();
  private volatile @Nullable Thread thread;

  /** The task that {@link #repeat} has set, and its interval. */
  private volatile @Nullable Runnable repeated;

  private volatile long intervalNs;

  /** The timer of that task. Only the loop's thread uses it. */
  private @Nullable Future<?> timer;

  /** Creates a loop, on each of whose connections both ends prove the secret. */
  public EventLoop(Secret secret) {
    this.secret = secret;
    // Not an event loop group: ending one starts a thread of Netty's that is no daemon.
    ThreadFactory threads = task -> thread = Threads.daemon("control", task);
    loop =
        new SingleThreadIoEventLoop(null, threads, NioIoHandler.newFactory()) {
          @Override
          protected void run() {
            faults.supervise(
                () -> {
                  restartTimer(); // A lack of memory can lose any task that was queued.
                  super.run();
                });
          }
        };
  }

  public BackgroundFaults faults() {
    return faults;
  }

  /** Sets the one task that is run at intervals, until the loop is closed. */
  public void repeat(long intervalNs, Runnable task) {
    this.intervalNs = intervalNs;
    repeated = () -> faults.tryToRun(task);
    execute(this::restartTimer);
  }

  private void restartTimer() {
    if (timer != null) {
      timer.cancel(false);
    }
    if (repeated != null) {
      timer = loop.scheduleWithFixedDelay(repeated, intervalNs, intervalNs, TimeUnit.NANOSECONDS);
    }
  }

  public Secret secret() {
    return secret;
  }

  /** Listens on one address, and the first of the ports that is free. */
  public Server listen(InetAddress address, PortRange ports, Connection.Listener listener)
      throws IOException {
    secret.checkMayUse(address);
    return ports.bind(port -> listen(new InetSocketAddress(address, port), listener));
  }

  private Server listen(InetSocketAddress address, Connection.Listener listener)
      throws IOException {
    ChannelFactory<ServerChannel> channels =
        () -> new Channels.Listening(address.getAddress(), this);
    ChannelFuture bound =
        new ServerBootstrap()
            .group(loop)
            .channelFactory(channels)
            .option(ChannelOption.SO_REUSEADDR, true)
            .option(ChannelOption.ALLOCATOR, ALLOCATOR)
            .childOption(ChannelOption.ALLOCATOR, ALLOCATOR)
            .childHandler(initializer(channel -> accept(new Connection(channel, listener, faults))))
            .bind(address);
    await(bound);
    if (!bound.isSuccess()) {
      throw bound.cause() instanceof IOException cause ? cause : new IOException(bound.cause());
    }
    Channel channel = bound.channel();
    return new Server((InetSocketAddress) channel.localAddress(), () -> await(channel.close()));
  }

  private void accept(Connection connection) {
    pendingHandshakes.add(connection);
    connection.startHandshake(secret, false);
  }

  /** Starts to connect. The listener's {@code onClosed} hears of a failure. */
  public void dial(InetSocketAddress address, Connection.Listener listener) {
    execute(
        () -> {
          try {
            connect(new Channels.Detachable(null, SocketChannel.open()), address, listener);
          } catch (IOException e) {
            faults.onShortage(e);
            listener.onClosed(new Connection(null, listener, faults), e);
          }
        });
  }

  private void connect(Channel channel, InetSocketAddress address, Connection.Listener listener) {
    ChannelFactory<Channel> channels = () -> channel;
    ChannelFuture connected =
        new Bootstrap()
            .group(loop)
            .channelFactory(channels)
            .disableResolver()
            .option(ChannelOption.ALLOCATOR, ALLOCATOR)
            .option(ChannelOption.CONNECT_TIMEOUT_MILLIS, CONNECT_TIMEOUT_MS)
            .handler(initializer(_ -> {}))
            .connect(address);
    Connection connection = new Connection(channel, listener, faults);
    Runnable onDialEnded =
        () -> {
          if (connected.isSuccess()) {
            schedule(PROOF_TIMEOUT, connection::closeIfUnproven);
            connection.startHandshake(secret, true);
            listener.onReached(connection);
          } else {
            listener.onClosed(connection, connected.cause());
          }
        };
    connected.addListener(_ -> faults.tryToRun(onDialEnded));
  }

  /**
   * Returns whether a dial that failed for this cause has shown that nobody listens on the port, or
   * a process that is not of this job.
   */
  public static boolean isRefusal(@Nullable Throwable cause) {
    return cause instanceof WireException
        || (cause instanceof ConnectException && !(cause instanceof ConnectTimeoutException));
  }

  /** Runs a task on the loop, unless the loop is closed. */
  public void execute(Runnable task) {
    schedule(Duration.ZERO, task);
  }

  /** Runs a task on the loop after a delay, unless the loop is closed by then. */
  public void schedule(Duration delay, Runnable task) {
    Runnable guarded = () -> faults.tryToRun(task);
    try {
      if (delay.isZero()) {
        loop.execute(guarded);
      } else {
        var _ = loop.schedule(guarded, delay.toNanos(), TimeUnit.NANOSECONDS);
      }
    } catch (RejectedExecutionException closed) {
      // Whatever the task would have served is closed too.
    }
  }

  /** Closes every connection and port, and waits for the thread to end. */
  @Override
  public void close() {
    var _ = loop.shutdownGracefully(0, 5, TimeUnit.SECONDS);
    Thread started = thread;
    if (started != null) {
      Threads.join(started);
    }
  }

  private static void await(ChannelFuture future) {
    var _ = future.awaitUninterruptibly();
  }

  private static ChannelInitializer<Channel> initializer(Consumer<Channel> setUp) {
    return new ChannelInitializer<>() {
      @Override
      protected void initChannel(Channel channel) {
        setUp.accept(channel);
      }
    };
  }
}
