package io.muster.examples;

import io.muster.ProcessGroup;
import io.muster.core.RankFailedException;
import io.muster.core.Tensor;
import java.math.BigInteger;
import java.nio.charset.StandardCharsets;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.stream.IntStream;

/**
 * A master hands out tasks, while its workers are killed and replaced. Each task's result is taken
 * exactly once. Run it with {@code muster run -n 4 --max-restarts 2
 * io.muster.examples.MasterWorker}.
 *
 * <p>Task {@code k} is to find the first prime after {@code 10^k}. Admitting a replacement is a
 * collective, so the master tells each worker to take part once it has finished its task.
 */
public final class MasterWorker {
  private static final int MASTER = 0;
  private static final int TASKS = 120;

  // The orders that are not tasks.
  private static final int ADMIT = -1;
  private static final int STOP = -2;

  private final ProcessGroup group;
  private final Deque<Integer> waiting =
      new ArrayDeque<>(IntStream.range(0, TASKS).boxed().toList());
  private final Map<Integer, Integer> taskOfWorker = new HashMap<>();
  private final SortedMap<Integer, BigInteger> primes = new TreeMap<>();

  /** The tasks whose first workers are told to kill themselves. */
  private final Set<Integer> fatalTasks = new HashSet<>(List.of(30, 70));

  private MasterWorker(ProcessGroup group) {
    this.group = group;
  }

  /** Runs the master, a worker, or a worker's replacement. */
  public static void main(String[] args) throws Exception {
    try (ProcessGroup group = ProcessGroup.connect()) {
      if (group.size() < 2 && group.isMember()) {
        throw new IllegalArgumentException("This example needs workers: run it with -n 4.");
      } else if (group.rank() == MASTER) {
        new MasterWorker(group).lead();
      } else {
        work(group);
      }
    }
  }

  private static void work(ProcessGroup group) throws Exception {
    if (!group.isMember()) {
      group.join();
    }
    // A task and whether to die in it, or another order and its argument.
    int[] order = new int[2];
    do {
      group.recv(Tensor.of(order), MASTER, 0, ProcessGroup.NO_TIMEOUT);
      if (order[0] == ADMIT) {
        group.recoverRanks(order[1]);
      } else if (order[1] != 0) {
        Kill.thisProcess("task " + order[0]);
      } else if (order[0] != STOP) {
        BigInteger prime = BigInteger.TEN.pow(order[0]).nextProbablePrime();
        group.sendBytes(prime.toString().getBytes(StandardCharsets.US_ASCII), MASTER);
      }
    } while (order[0] != STOP);
  }

  private void lead() {
    while (primes.size() < TASKS) {
      workers().filter(worker -> !taskOfWorker.containsKey(worker)).forEach(this::assign);
      try {
        int worker = group.probe(ProcessGroup.ANY_SOURCE_OR_LOSS).source();
        String prime = new String(group.recvBytes(worker), StandardCharsets.US_ASCII);
        if (primes.put(taskOfWorker.remove(worker), new BigInteger(prime)) != null) {
          throw new IllegalStateException("A task has been done twice.");
        }
      } catch (RankFailedException lost) {
        replace(lost.ranks().getFirst());
      }
    }
    workers().forEach(worker -> order(worker, STOP, 0));
    BigInteger gaps =
        primes.entrySet().stream()
            .map(each -> each.getValue().subtract(BigInteger.TEN.pow(each.getKey())))
            .reduce(BigInteger.ZERO, BigInteger::add);
    System.out.println(TASKS + " tasks done once each; the gaps add up to " + gaps);
  }

  private IntStream workers() {
    return IntStream.range(MASTER + 1, group.size());
  }

  private void assign(int worker) {
    Integer task = waiting.poll();
    if (task != null) {
      taskOfWorker.put(worker, task);
      order(worker, task, fatalTasks.remove(task) ? 1 : 0);
    }
  }

  private void replace(int worker) {
    Integer task = taskOfWorker.remove(worker);
    if (task != null) {
      waiting.addFirst(task);
    }
    System.out.println("worker " + worker + " was lost with task " + task);
    workers().forEach(other -> order(other, ADMIT, worker));
    group.recoverRanks(worker);
  }

  private void order(int worker, int what, int argument) {
    try {
      group.send(Tensor.of(new int[] {what, argument}), worker);
    } catch (RankFailedException lost) {
      // The next probe reports that too, and the worker is replaced then.
    }
  }
}
