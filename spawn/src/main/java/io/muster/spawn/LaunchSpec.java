package io.muster.spawn;

import io.muster.core.internal.Launchers;
import io.muster.elastic.rendezvous.HostAndPort;
import io.muster.elastic.rendezvous.RendezvousSchemes;
import java.net.URI;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * How to start the processes of a job on this host.
 *
 * @param environment variables for every process, beside those that say who it is
 * @param prefixed whether standard output gets the rank before each line, as standard error does
 */
public record LaunchSpec(
    List<String> command,
    Slots slots,
    URI rendezvous,
    Map<String, String> environment,
    boolean prefixed) {
  /**
   * The slots that this host fills.
   *
   * @param first the lowest slot
   * @param count the number of processes
   * @param size the size of the group, or zero for joiners that are given their slots by the group
   */
  public record Slots(int first, int count, int size) {
    public static Slots all(int size) {
      return new Slots(0, size, size);
    }

    /** Returns whether the group has members that this host does not start. */
    boolean isPartial() {
      return count != size;
    }
  }

  /**
   * Returns whether a launcher with these variables has its ranks found or rejoin by themselves.
   */
  public static boolean isJoiningAuto(Map<String, String> variables) {
    return variables.getOrDefault("MUSTER_JOINING", "").strip().equalsIgnoreCase("auto");
  }

  /** Returns this with one more variable. */
  LaunchSpec with(String variable, String value) {
    Map<String, String> more = new HashMap<>(environment);
    more.put(variable, value);
    return new LaunchSpec(command, slots, rendezvous, more, prefixed);
  }

  /** Returns what the process with this local index is called in messages. */
  String name(int index) {
    return (slots.size == 0 ? "joiner " : "rank ") + (slots.first + index);
  }

  /** Returns the command and the environment of the process with this local index. */
  ProcessBuilder builder(int index, boolean joining) {
    ProcessBuilder builder = new ProcessBuilder(command);
    Map<String, String> variables = builder.environment();
    boolean isAuto = isJoiningAuto(variables);
    variables.keySet().removeAll(List.of("RANK", "WORLD_SIZE", "MUSTER_JOINING"));
    variables.put(Launchers.OWN_LAUNCHER_VARIABLE, "1");
    // It is this launcher, and no longer torchrun, that decides who is a joiner.
    variables.remove("TORCHELASTIC_RESTART_COUNT");
    variables.putAll(environment);
    variables.put("LOCAL_RANK", "" + index);
    variables.put("MUSTER_RENDEZVOUS", rendezvous.toString());
    if (RendezvousSchemes.schemeOf(rendezvous).equals("tcp")) {
      variables.put("MASTER_ADDR", HostAndPort.of(rendezvous).host());
      variables.put("MASTER_PORT", "" + HostAndPort.of(rendezvous).port());
    }
    if (slots.size > 0) {
      variables.put("RANK", "" + (slots.first + index));
      variables.put("WORLD_SIZE", "" + slots.size);
      variables.put("LOCAL_WORLD_SIZE", "" + slots.count);
    }
    if (slots.count > 1) {
      // torchrun does the same. Otherwise a numerical library in each rank would spin on every
      // core.
      variables.putIfAbsent("OMP_NUM_THREADS", "1");
    }
    if (isAuto && slots.size > 0) {
      variables.put("MUSTER_JOINING", "auto");
    } else if (joining || slots.size == 0) {
      variables.put("MUSTER_JOINING", "1");
    }
    return builder;
  }
}
