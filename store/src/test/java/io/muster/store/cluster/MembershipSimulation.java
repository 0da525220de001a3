package io.muster.store.cluster;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.store.cluster.IndexMembership.HeartbeatReply;
import io.muster.store.net.Timeouts;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.Objects;
import java.util.PriorityQueue;
import java.util.Random;
import java.util.Set;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;

/**
 * Runs the real {@link IndexMembership} and {@link IndexQuorum} of up to five nodes on a simulated
 * clock and network, through seeded crashes, restarts, pauses and splits. The index is a set of
 * numbers. Every write and read must find all the numbers that were acknowledged before it.
 */
public final class MembershipSimulation {
  private static final long MS = 1_000_000;
  private static final long PROBE_NS = Timeouts.PROBE.toNanos();
  private static final long HEARTBEAT_NS = Timeouts.HEARTBEAT.toNanos();

  private record Event(long timeNs, long order, Runnable action) {}

  /** One incarnation. */
  private final class Node {
    final int slot;
    final IndexMembership membership;
    final Set<IndexMember> awaited = new HashSet<>();
    Set<Integer> index = new HashSet<>();
    long pausedUntilNs;
    boolean changingView;
    boolean writing;

    Node(int slot) {
      this.slot = slot;
      membership =
          new IndexMembership(
              new IndexMember(
                  ++lastId,
                  new InetSocketAddress(InetAddress.getLoopbackAddress(), slot + 1),
                  slot),
              () -> nowNs);
    }

    boolean isAlive() {
      return equals(nodes[slot]);
    }

    /**
     * Runs an action after a delay, or when a pause has ended, unless the node has died by then.
     */
    void later(long delayNs, Runnable action) {
      at(
          nowNs + delayNs,
          () -> {
            if (isAlive() && nowNs < pausedUntilNs) {
              later(pausedUntilNs - nowNs + random.nextLong(5 * MS), action);
            } else if (isAlive()) {
              action.run();
            }
          });
    }
  }

  private final Random random;
  private final Node[] nodes;
  private final boolean[][] cut;
  private final PriorityQueue<Event> events =
      new PriorityQueue<>(Comparator.comparingLong(Event::timeNs).thenComparingLong(Event::order));
  private final Set<Integer> acknowledged = new HashSet<>();
  private long nowNs;
  private long lastOrder;
  private long lastId;
  private int lastWrite;

  private MembershipSimulation(long seed) {
    random = new Random(seed * 0x9e3779b97f4a7c15L);
    nodes = new Node[2 + random.nextInt(4)];
    cut = new boolean[nodes.length][nodes.length];
  }

  /** Usage: {@code SEEDS [FIRST]}. */
  public static void main(String[] args) {
    long first = args.length > 1 ? Long.parseLong(args[1]) : 0;
    long writes =
        LongStream.range(first, first + Long.parseLong(args[0]))
            .parallel()
            .map(MembershipSimulation::run)
            .sum();
    System.out.println(args[0] + " seeds, " + writes + " acknowledged writes, no violation.");
  }

  /** Returns how many writes were acknowledged. */
  static int run(long seed) {
    try {
      return new MembershipSimulation(seed).run();
    } catch (RuntimeException | AssertionError e) {
      throw new AssertionError("Seed " + seed + ": " + e.getMessage(), e);
    }
  }

  private int run() {
    IntStream.range(0, nodes.length).forEach(this::start);
    nodes[0].membership.found(1);
    advance(5000);
    for (int fault = 0; fault < 12; fault++) {
      injectFault();
      advance(random.nextBoolean() ? random.nextInt(1500) : random.nextInt(14_000));
    }
    Stream.of(cut).forEach(row -> Arrays.fill(row, false));
    IntStream.range(0, nodes.length).filter(slot -> nodes[slot] == null).forEach(this::start);
    advance(45_000);
    int before = acknowledged.size();
    advance(3000);
    if (Stream.of(nodes).anyMatch(node -> !node.membership.view().isNone())) {
      assertThat(acknowledged.size()).as("writes once all is mended").isGreaterThan(before);
      assertThat(Stream.of(nodes))
          .as("all are members again")
          .allMatch(node -> node.membership.isCurrent());
    }
    return acknowledged.size();
  }

  private void injectFault() {
    int slot = random.nextInt(nodes.length);
    int other = random.nextInt(nodes.length);
    switch (random.nextInt(8)) {
      case 0 -> nodes[slot] = null;
      case 1 -> start(slot);
      case 2, 3 -> {
        if (nodes[slot] != null) {
          nodes[slot].pausedUntilNs = nowNs + random.nextInt(20_000) * MS;
        }
      }
      case 4 -> cut[slot][other] = cut[other][slot] = slot != other;
      case 5, 6 -> {
        int side = random.nextInt(1 << nodes.length);
        for (int a = 0; a < nodes.length; a++) {
          for (int b = 0; b < nodes.length; b++) {
            cut[a][b] = (side >> a & 1) != (side >> b & 1);
          }
        }
      }
      default -> Stream.of(cut).forEach(row -> Arrays.fill(row, false));
    }
  }

  private void at(long timeNs, Runnable action) {
    events.add(new Event(timeNs, ++lastOrder, action));
  }

  private void advance(long ms) {
    long endNs = nowNs + ms * MS;
    while (!events.isEmpty() && events.peek().timeNs <= endNs) {
      nowNs = events.peek().timeNs;
      events.remove().action.run();
    }
    nowNs = endNs;
  }

  private void start(int slot) {
    Node node = new Node(slot);
    nodes[slot] = node;
    node.later(random.nextLong(HEARTBEAT_NS), () -> tick(node));
  }

  private long latency() {
    return random.nextInt(20) == 0 ? random.nextLong(400 * MS) : random.nextLong(3 * MS);
  }

  /** Sends a request. The sender gets the answer, or null if none came in time. */
  private <T> void call(Node from, IndexMember to, Function<Node, T> handler, Consumer<T> onEnd) {
    int slot = to.address().getPort() - 1;
    boolean[] ended = {false};
    Consumer<T> end =
        answer -> {
          if (!ended[0]) {
            ended[0] = true;
            onEnd.accept(answer);
          }
        };
    from.later(PROBE_NS, () -> end.accept(null));
    at(
        nowNs + latency(),
        () -> {
          Node target = nodes[slot];
          if (cut[from.slot][slot]) {
            return;
          }
          if (target == null
              || !target.membership.self().equals(to)
              || target.membership.isEnded()) {
            from.later(latency(), () -> from.membership.onDead(to));
            return;
          }
          target.later(
              0,
              () -> {
                T answer = handler.apply(target);
                if (!cut[from.slot][slot]) {
                  from.later(latency(), () -> end.accept(answer));
                }
              });
        });
  }

  /** Sends a request to each member. The sender gets the answers that came. */
  private <T> void callAll(
      Node from,
      List<IndexMember> all,
      Function<Node, T> handler,
      BiConsumer<IndexMember, T> onEach,
      Consumer<List<T>> onEnd) {
    List<T> answers = new ArrayList<>();
    if (all.isEmpty()) {
      onEnd.accept(answers);
    }
    for (IndexMember member : all) {
      call(
          from,
          member,
          handler,
          answer -> {
            onEach.accept(member, answer);
            answers.add(answer);
            if (answers.size() == all.size()) {
              onEnd.accept(answers.stream().filter(Objects::nonNull).toList());
            }
          });
    }
  }

  private void exchange(Node node, List<IndexMember> peers, Consumer<IndexQuorum> onEnd) {
    long sentNs = nowNs;
    MemberStatus status = node.membership.status();
    BiConsumer<IndexMember, HeartbeatReply> note =
        (peer, reply) -> {
          int slot = peer.address().getPort() - 1;
          if (reply != null) {
            node.membership.onReply(sentNs, reply);
          } else {
            node.membership.onMiss(peer, sentNs, !cut[node.slot][slot] && nodes[slot] != null);
          }
        };
    callAll(
        node,
        peers,
        target -> target.membership.onHeartbeat(status),
        note,
        replies ->
            onEnd.accept(
                new IndexQuorum(
                    Stream.concat(
                            Stream.of(node.membership.status()),
                            replies.stream().map(HeartbeatReply::status))
                        .toList())));
  }

  private void tick(Node node) {
    IndexMembership membership = node.membership;
    if (membership.isEnded()) {
      start(node.slot);
      return;
    }
    node.later(HEARTBEAT_NS, () -> tick(node));
    membership.onAnsweredItself(nowNs);
    for (IndexMember peer : membership.peers()) {
      if (node.awaited.add(peer)) {
        exchange(node, List.of(peer), _ -> node.awaited.remove(peer));
      }
    }
    if (!node.changingView && membership.shouldPropose()) {
      changeView(node, membership.presentPeers());
    } else if (membership.viewIfLeading() != null) {
      assertThat(node.index.containsAll(acknowledged))
          .as("a leader has all that was acknowledged")
          .isTrue();
      if (!node.changingView && !node.writing) {
        admitOrWrite(node);
      }
    } else if (!membership.silentPeers().isEmpty() && !membership.view().isNone()) {
      readIfReadOnly(node);
    }
    if (!membership.isCurrent()) {
      discover(node);
    }
  }

  /**
   * A node learns of later views from any member, and gives up on a join that has come to nothing.
   */
  private void discover(Node node) {
    Node other = nodes[random.nextInt(nodes.length)];
    if (other != null && !cut[node.slot][other.slot] && nowNs >= other.pausedUntilNs) {
      node.membership.learn(other.membership.view());
    }
    if (node.membership.view().isNone()
        && !node.membership.status().pending().isEmpty()
        && random.nextInt(40) == 0) {
      node.membership.end();
    }
  }

  private void admitOrWrite(Node leader) {
    IndexView view = leader.membership.view();
    Node joiner = nodes[random.nextInt(nodes.length)];
    if (joiner != null
        && joiner.membership.view().isNone()
        && !view.contains(joiner.membership.self().id())
        && !cut[leader.slot][joiner.slot]
        && nowNs >= joiner.pausedUntilNs) {
      joiner.index = new HashSet<>(leader.index);
      changeView(
          leader,
          Stream.concat(
                  leader.membership.presentPeers().stream(), Stream.of(joiner.membership.self()))
              .toList());
      return;
    }
    int number = ++lastWrite;
    leader.index.add(number);
    leader.writing = true;
    Set<Integer> state = Set.copyOf(leader.index);
    List<IndexMember> followers = view.members().subList(1, view.members().size());
    callAll(
        leader,
        followers,
        follower -> {
          boolean isOpen = follower.membership.isOpen(view.number());
          follower.index.addAll(isOpen ? state : Set.of());
          return isOpen;
        },
        (_, _) -> {},
        acks -> {
          leader.writing = false;
          if (Collections.frequency(acks, true) == followers.size()) {
            acknowledged.add(number);
          }
        });
  }

  private void readIfReadOnly(Node node) {
    Set<Integer> before = Set.copyOf(acknowledged);
    exchange(
        node,
        node.membership.presentPeers(),
        quorum -> {
          if (!node.membership.isEnded()
              && quorum.isConsistent()
              && quorum.verdict() == IndexQuorum.Verdict.READ_ONLY) {
            assertThat(node.index.containsAll(before))
                .as("a read-only index has all that was acknowledged")
                .isTrue();
          }
        });
  }

  /** Takes the steps of {@link ViewChanger}. */
  private void changeView(Node node, List<IndexMember> peers) {
    node.changingView = true;
    exchange(
        node,
        peers,
        quorum -> {
          IndexQuorum.Verdict verdict =
              quorum.present().size() > peers.size()
                  ? quorum.verdictOnNewView()
                  : IndexQuorum.Verdict.WAIT;
          if (verdict == IndexQuorum.Verdict.START_OVER) {
            node.membership.end();
          }
          long startNs = nowNs;
          ViewProposal proposal = quorum.proposal();
          Function<Node, Boolean> accept =
              member ->
                  member.membership.accept(
                      proposal,
                      quorum.present().stream()
                          .filter(each -> each.self().equals(member.membership.self()))
                          .findAny()
                          .orElseThrow()
                          .revision(),
                      quorum.dead());
          node.changingView = verdict == IndexQuorum.Verdict.PROCEED && accept.apply(node);
          if (node.changingView) {
            callAll(
                node,
                peers,
                accept,
                (_, _) -> {},
                answers -> {
                  node.changingView = false;
                  var _ =
                      Collections.frequency(answers, true) == peers.size()
                          && node.membership.form(proposal, startNs);
                });
          }
        });
  }
}
