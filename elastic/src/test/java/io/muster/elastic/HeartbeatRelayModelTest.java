package io.muster.elastic;

import static io.muster.elastic.Samples.address;
import static io.muster.elastic.Samples.incarnation;
import static io.muster.elastic.Samples.processOf;
import static org.assertj.core.api.Assertions.assertThat;

import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.lang.reflect.Field;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.Collection;
import java.util.HashMap;
import java.util.HashSet;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.Set;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Explores every reachable state of a few real {@link HeartbeatRelay}s. A message that has been
 * sent may arrive at any later time, in any order, more than once or never. Each process learns of
 * the next view at any moment, and process 1 may fence process 2 at any moment.
 *
 * <p>The invariant is that a lease starts no later than its grantor has granted it. The model has
 * no real time. A process's clock counts its sends, messages carry vector clocks, and the start
 * must <em>happen before</em> the grant. So the result holds for all delays and pauses.
 */
class HeartbeatRelayModelTest {
  private static final int PROCESSES = 4;

  /** Raises each case's number of pings, for a longer run. */
  private static final int MIN_PINGS = Integer.getInteger("muster.pings", 0);

  private sealed interface Input {}

  private enum Event implements Input {
    TICK,
    NEXT_VIEW,
    FENCE
  }

  private record Message(int from, int to, String hex, List<Long> vectorClock) implements Input {}

  private record Lease(int grantor, long from) {}

  /** One process, with a host that records what the relay does. */
  private final class Member implements HeartbeatRelay.Host {
    final int number;
    final HeartbeatRelay relay;
    final List<Input> history = new ArrayList<>();
    final Set<Message> sent = new HashSet<>();

    /** For each process, the latest of its times that this one knows of. */
    final long[] known = new long[PROCESSES];

    /** For each process, what this one knew of its time at its last grant to it. */
    final long[] granted = new long[PROCESSES];

    /** The leases that the last input has brought. */
    final List<Lease> leases = new ArrayList<>();

    final List<Runnable> sends = new ArrayList<>();
    Membership view = views.getFirst();
    boolean hasFenced;
    int pings;

    Member(int number, List<Input> inputs) {
      this.number = number;
      relay = new HeartbeatRelay(incarnation(number), this);
      follow();
      inputs.forEach(this::apply);
    }

    void follow() {
      relay.follow(view.rankOf(incarnation(number)) < 0 ? null : view);
    }

    void apply(Input input) {
      history.add(input);
      leases.clear();
      long[] before = known.clone();
      String stateBefore = fieldsOf(relay);
      switch (input) {
        case Event.TICK -> relay.tick(known[number] + 1);
        case Event.FENCE -> hasFenced = true;
        case Event.NEXT_VIEW -> {
          view = views.getLast();
          follow();
        }
        case Message message -> receive(message);
      }
      if (fieldsOf(relay).equals(stateBefore)) {
        System.arraycopy(before, 0, known, 0, PROCESSES); // It learns nothing from what it ignores.
      }
      if (!sends.isEmpty()) {
        known[number]++;
        pings += input == Event.TICK ? 1 : 0;
        RecordingNetwork.drain(sends).forEach(Runnable::run);
      }
    }

    void receive(Message message) {
      for (int i = 0; i < PROCESSES; i++) {
        known[i] = Math.max(known[i], message.vectorClock.get(i));
      }
      Decoder in = new Decoder(HexFormat.of().parseHex(message.hex));
      if (in.getEnum(Heartbeat.class) == Heartbeat.RELAY_PING) {
        relay.onPing(incarnation(message.from), in, known[number] + 1);
      } else {
        relay.onPong(incarnation(message.from), in);
      }
    }

    @Override
    public boolean mayGrant(long peer) {
      return !(hasFenced && peer == incarnation(2));
    }

    @Override
    public void grant(long peer, long nowNs) {
      assertThat(mayGrant(peer)).as("a fenced process is granted a lease").isTrue();
      granted[processOf(peer)] = known[processOf(peer)];
    }

    @Override
    public void onRelayedLease(long peer, long fromNs, long nowNs) {
      leases.add(new Lease(processOf(peer), fromNs));
    }

    @Override
    public void send(long peer, Encoder heartbeat) {
      String hex = HexFormat.of().formatHex(heartbeat.toByteArray());
      sends.add(() -> sent.add(new Message(number, processOf(peer), hex, listOf(known))));
    }

    List<Object> state() {
      return List.of(
          number, fieldsOf(relay), sent, listOf(known), listOf(granted), leases, hasFenced, view);
    }
  }

  private List<Membership> views;

  /** One process for each distinct state, and where each input takes it. */
  private final Map<List<Object>, Member> states = new HashMap<>();

  private final Map<List<Object>, Member> transitions = new HashMap<>();

  /**
   * A case has the processes in the slots of the second view, where the first has 0, 1 and 2; and
   * how many pings are sent in all. Three in a row bring a lease, and with four one can be missed.
   */
  @ParameterizedTest
  @CsvSource({"0 1 3, 4", "0 1 -, 3", "- 1 2, 3", "3 1 2, 3"})
  void aLeaseNeverStartsAfterItWasGranted(String nextView, int pings) {
    Membership next = new Membership(1, 1, 0, 3, membersOf(nextView));
    views = List.of(Samples.membership(3), next);
    List<Member> start =
        IntStream.range(0, PROCESSES).mapToObj(number -> new Member(number, List.of())).toList();
    Set<List<Member>> seen = new HashSet<>(Set.of(start));
    Queue<List<Member>> open = new ArrayDeque<>(seen);
    BitSet leased = new BitSet();
    for (List<Member> group; (group = open.poll()) != null; ) {
      for (Member process : group) {
        for (Input input : inputsOf(process, group, Math.max(pings, MIN_PINGS))) {
          Member after = step(process, input);
          for (Lease lease : after.leases) {
            leased.set(after.number);
            if (group.get(lease.grantor).granted[after.number] < lease.from) {
              throw new AssertionError(
                  "Process %d takes %s after %s".formatted(after.number, lease, after.history));
            }
          }
          List<Member> successor = new ArrayList<>(group);
          successor.set(process.number, after);
          if (seen.add(successor)) {
            open.add(successor);
          }
        }
      }
    }
    System.out.println(seen.size() + " states for the view " + nextView);
    assertThat(leased.cardinality()).as("processes that get leases").isGreaterThanOrEqualTo(3);
  }

  private List<Input> inputsOf(Member process, List<Member> group, int maxPings) {
    List<Input> inputs = new ArrayList<>();
    if (group.stream().mapToInt(each -> each.pings).sum() < maxPings) {
      inputs.add(Event.TICK);
    }
    inputs.add(Event.NEXT_VIEW);
    if (process.number == 1) {
      inputs.add(Event.FENCE);
    }
    for (Member sender : group) {
      sender.sent.stream().filter(message -> message.to == process.number).forEach(inputs::add);
    }
    return inputs;
  }

  private Member step(Member process, Input input) {
    return transitions.computeIfAbsent(
        List.of(process, input),
        _ -> {
          Member after = new Member(process.number, process.history);
          after.apply(input);
          return states.computeIfAbsent(after.state(), _ -> after);
        });
  }

  private static SortedMap<Integer, PeerAddress> membersOf(String view) {
    SortedMap<Integer, PeerAddress> members = new TreeMap<>();
    String[] slots = view.split(" ", -1);
    for (int slot = 0; slot < slots.length; slot++) {
      if (!slots[slot].equals("-")) {
        members.put(slot, address(Integer.parseInt(slots[slot])));
      }
    }
    return members;
  }

  private static List<Long> listOf(long[] values) {
    return Arrays.stream(values).boxed().toList();
  }

  /** Returns the relay's own state. Its view is also the process's. */
  private static String fieldsOf(HeartbeatRelay relay) {
    return Stream.of(HeartbeatRelay.class.getDeclaredFields())
        .filter(field -> !Set.of("host", "membership").contains(field.getName()))
        .map(field -> valueOf(field, relay))
        .map(value -> value instanceof Collection<?> items ? new TreeSet<>(items) : value)
        .toList()
        .toString();
  }

  private static Object valueOf(Field field, Object owner) {
    try {
      field.setAccessible(true);
      return field.get(owner);
    } catch (IllegalAccessException e) {
      throw new LinkageError(field.getName(), e);
    }
  }
}
