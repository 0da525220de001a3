package io.muster.store.cluster;

import io.muster.store.index.Entry;
import io.muster.store.index.Notices;
import io.muster.store.index.Topic;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/**
 * The topics that clients wait for. Only the leader knows them, so clients ask again when it
 * changes. Thread-safe.
 */
final class Watches {
  /** For each topic, its clients and the {@link System#nanoTime} at which each watch expires. */
  private final Map<Topic, Map<Long, Long>> watchers = new HashMap<>();

  /** What has happened and has not been polled yet, by client. */
  private final Map<Long, Mailbox> mailboxes = new HashMap<>();

  private static final class Mailbox {
    final BlockingQueue<Topic> topics = new LinkedBlockingQueue<>();
    long usedNs;
  }

  /** Outlasts the client's own count of the lifetime, so that a watch never lapses unnoticed. */
  private static final long EXPIRY_NS = 2 * Notices.WATCH_LIFETIME.toNanos();

  synchronized void watch(long client, Topic topic) {
    watchers
        .computeIfAbsent(topic, _ -> new HashMap<>())
        .put(client, System.nanoTime() + EXPIRY_NS);
  }

  synchronized void onHappened(Topic topic) {
    Map<Long, Long> clients = watchers.isEmpty() ? null : watchers.remove(topic);
    if (clients != null) {
      clients.keySet().forEach(client -> mailboxOf(client).add(topic));
    }
  }

  private synchronized BlockingQueue<Topic> mailboxOf(long client) {
    Mailbox mailbox = mailboxes.computeIfAbsent(client, _ -> new Mailbox());
    mailbox.usedNs = System.nanoTime();
    return mailbox.topics;
  }

  /** Returns the client's topics that have happened, after waiting for one if there is none. */
  List<Topic> poll(long client, Duration wait) {
    BlockingQueue<Topic> mailbox = mailboxOf(client);
    List<Topic> topics = new ArrayList<>();
    try {
      Topic first = mailbox.poll(wait.toMillis(), TimeUnit.MILLISECONDS);
      if (first != null) {
        topics.add(first);
        mailbox.drainTo(topics, Entry.MAX_BATCH - 1);
      }
    } catch (InterruptedException closing) {
      Thread.currentThread().interrupt();
    }
    return topics;
  }

  synchronized void expire() {
    long nowNs = System.nanoTime();
    watchers.values().forEach(clients -> clients.values().removeIf(endNs -> nowNs - endNs > 0));
    watchers.values().removeIf(Map::isEmpty);
    mailboxes.values().removeIf(mailbox -> nowNs - mailbox.usedNs > EXPIRY_NS);
  }
}
