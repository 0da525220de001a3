package io.muster.tests.store;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.NavigableSet;
import java.util.Optional;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.concurrent.TimeUnit;
import java.util.function.IntToLongFunction;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * The calls that clients have recorded, and the check of the store's rule: a read returns a whole
 * value that was put, and what was acknowledged is never silently undone. All times are of one
 * host's monotonic clock.
 */
final class StoreHistory {
  /** The result of a read whose bytes are not those of one write. */
  static final long MIXED = -1;

  /**
   * The result of a write that was refused. Any other result is a write's id, or zero for no value.
   */
  static final long NO_EFFECT = -2;

  /** The end of a call that has no answer. A write may then take effect at any later time. */
  private static final long NEVER = Long.MAX_VALUE;

  enum Action {
    READ,
    PUT,
    UPSERT,
    REMOVE
  }

  record Call(String key, Action action, long value, long startNs, long endNs) {}

  private record Counts(long startNs, long endNs, long store, long evicted, long lost) {}

  private final Map<String, List<Call>> byKey = new TreeMap<>();
  private final NavigableMap<Long, Counts> countsByStart = new TreeMap<>();
  private final NavigableMap<Long, Counts> countsByEnd = new TreeMap<>();

  /** When all nodes were dead at once. The store that follows cannot know what it has lost. */
  private final NavigableSet<Long> totalLosses = new TreeSet<>();

  static boolean isPinned(String key) {
    return !key.startsWith("large") && !key.equals("slow");
  }

  void onAllNodesDead(long timeNs) {
    totalLosses.add(timeNs);
  }

  /** Adds the lines that one client has written. */
  void add(List<String> lines) {
    List<Call> calls = new ArrayList<>();
    for (String line : lines) {
      String[] words = line.split(" ", -1);
      IntToLongFunction number = i -> Long.parseLong(words[i]);
      switch (words[0]) {
        case "begin" ->
            calls.add(
                new Call(
                    words[1],
                    Action.valueOf(words[2]),
                    number.applyAsLong(3),
                    number.applyAsLong(4),
                    NEVER));
        case "end" -> {
          Call begun = calls.removeLast();
          calls.add(
              new Call(
                  begun.key,
                  begun.action,
                  number.applyAsLong(1),
                  begun.startNs,
                  number.applyAsLong(2)));
        }
        default -> {
          Counts counts =
              new Counts(
                  number.applyAsLong(1),
                  number.applyAsLong(2),
                  number.applyAsLong(3),
                  number.applyAsLong(4),
                  number.applyAsLong(5));
          countsByStart.put(counts.startNs, counts);
          countsByEnd.put(counts.endNs, counts);
        }
      }
    }
    calls.stream()
        .filter(call -> call.value != NO_EFFECT)
        .forEach(call -> byKey.computeIfAbsent(call.key, _ -> new ArrayList<>()).add(call));
  }

  long count(Predicate<Call> test) {
    return byKey.values().stream()
        .flatMap(List::stream)
        .filter(call -> call.endNs != NEVER && test.test(call))
        .count();
  }

  List<String> violations() {
    return byKey.values().stream().flatMap(this::violationsIn).toList();
  }

  private Stream<String> violationsIn(List<Call> calls) {
    List<Call> writes = calls.stream().filter(call -> call.action != Action.READ).toList();
    Map<Long, List<Call>> byValue = writes.stream().collect(Collectors.groupingBy(Call::value));
    // For each time, the write that began last of those that had been acknowledged by then.
    NavigableMap<Long, Call> latest = new TreeMap<>();
    for (Call write :
        writes.stream()
            .filter(call -> call.endNs != NEVER)
            .sorted(Comparator.comparingLong(Call::endNs))
            .toList()) {
      if (latest.isEmpty() || write.startNs > latest.lastEntry().getValue().startNs) {
        latest.put(write.endNs, write);
      }
    }
    return calls.stream()
        .filter(call -> call.action == Action.READ && call.endNs != NEVER)
        .flatMap(
            read -> {
              Map.Entry<Long, Call> last = latest.lowerEntry(read.startNs);
              return faultOf(
                  read,
                  byValue.getOrDefault(read.value, List.of()),
                  last == null ? null : last.getValue())
                  .map(fault -> fault + ": " + read)
                  .stream();
            });
  }

  /**
   * Judges a read.
   *
   * @param sources the writes that left what it found, which are the removals if it found nothing
   * @param last the latest write that was acknowledged before it began, if any
   */
  private Optional<String> faultOf(Call read, List<Call> sources, Call last) {
    if (read.value != 0 && sources.stream().noneMatch(source -> source.startNs < read.endNs)) {
      return Optional.of("Not a whole value that was put under its key");
    }
    // A removal without an answer is cancelled by its client's next call, or ends with its session.
    long removalLimitNs = TimeUnit.MILLISECONDS.toNanos(4 * StoreHosts.FAILURE_TIMEOUT_MS);
    Predicate<Call> isCurrent =
        source ->
            source.startNs < read.endNs
                && (source.endNs == NEVER && source.value == 0
                        ? source.startNs + removalLimitNs
                        : source.endNs)
                    > last.startNs;
    if (last == null || sources.stream().anyMatch(isCurrent)) {
      return Optional.empty();
    }
    if (read.value != 0) {
      return Optional.of("An old value, after " + last);
    }
    return isCounted(last, read)
        ? Optional.empty()
        : Optional.of("A loss that was not counted, of " + last);
  }

  private boolean isCounted(Call write, Call read) {
    Map.Entry<Long, Counts> before = countsByEnd.lowerEntry(write.startNs);
    Map.Entry<Long, Counts> after = countsByStart.higherEntry(read.endNs);
    if (before == null
        || after == null
        || !totalLosses.subSet(write.startNs, read.endNs).isEmpty()) {
      return true;
    }
    Counts first = before.getValue();
    return countsByStart.subMap(first.startNs, true, after.getKey(), true).values().stream()
            .anyMatch(
                later ->
                    later.store == first.store
                        ? later.lost > first.lost
                            || (!isPinned(read.key) && later.evicted > first.evicted)
                        : later.lost > 0)
        // The counts died with the store before they could be sampled.
        || !totalLosses.subSet(first.startNs, after.getValue().endNs).isEmpty();
  }
}
