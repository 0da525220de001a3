package io.muster.transport.live;

import io.muster.transport.Poller;
import io.muster.transport.link.SocketLink;
import io.muster.transport.link.Sockets;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.util.concurrent.TimeUnit;
import java.util.function.LongConsumer;

/** Sleeps on the sockets of a rank's links. Between sleeps it looks for peers that were killed. */
final class SelectorPoller implements Poller {
  private final Selector selector;
  private final LinkTable links;
  private final LongConsumer onKilled;
  private final KillProbe probe = new KillProbe();
  private volatile Runnable onEvent = () -> {};

  /** Creates a poller that gives {@code onKilled} the incarnation of a peer that is sure to die. */
  SelectorPoller(Selector selector, LinkTable links, LongConsumer onKilled) {
    this.selector = selector;
    this.links = links;
    this.onKilled = onKilled;
  }

  @Override
  public void onEvent(Runnable listener) {
    onEvent = listener;
  }

  /** Tells the listener that the network has something to do. Any thread may call it. */
  void signal() {
    onEvent.run();
  }

  @Override
  public long prepareToSleep(boolean firstOfWait) {
    long nowNs = System.nanoTime();
    if (firstOfWait) {
      probe.restart(nowNs);
    }
    links.setAsleep(true);
    if (probe.tryProbe(nowNs)) {
      for (Route route : links.linkedRoutes()) {
        if (route.statusFile != null && probe.isKilled(route.statusFile)) {
          onKilled.accept(route.peer.incarnation());
          probe.pause(nowNs);
        }
      }
    }
    return probe.untilDueNs(nowNs);
  }

  @Override
  public void sleep(long durationNs) {
    try {
      selector.select(Math.max(1, TimeUnit.NANOSECONDS.toMillis(durationNs)));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  @Override
  public void afterSleep() {
    links.setAsleep(false);
    for (SelectionKey key : selector.selectedKeys()) {
      if (key.isValid() && key.attachment() instanceof SocketLink link) {
        link.onReady();
      }
    }
    selector.selectedKeys().clear();
  }

  @Override
  public void wake() {
    selector.wakeup();
  }

  @Override
  public void close() {
    links.close();
    Sockets.close(selector);
  }
}
