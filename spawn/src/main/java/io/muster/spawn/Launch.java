package io.muster.spawn;

import java.net.URI;
import java.util.List;
import java.util.Map;

/**
 * How to start the processes of a job.
 *
 * @param size the number of slots, or zero for joiners that are given theirs by the group
 * @param environment variables for every process, beside those that say who it is
 * @param prefixed whether standard output gets the rank before each line, as standard error does
 */
public record Launch(
    List<String> command,
    int size,
    URI rendezvous,
    Map<String, String> environment,
    boolean prefixed) {
  /** Returns what the process with this local index is called in messages. */
  String name(int index) {
    return (size == 0 ? "joiner " : "rank ") + index;
  }

  ProcessBuilder builder(int index, boolean joining) {
    ProcessBuilder builder = new ProcessBuilder(command);
    Map<String, String> variables = builder.environment();
    variables.keySet().removeAll(List.of("RANK", "WORLD_SIZE", "MUSTER_JOINING"));
    variables.putAll(environment);
    variables.put("LOCAL_RANK", "" + index);
    variables.put("MUSTER_RENDEZVOUS", rendezvous.toString());
    if (rendezvous.getHost() != null) {
      variables.put("MASTER_ADDR", rendezvous.getHost());
      variables.put("MASTER_PORT", "" + rendezvous.getPort());
    }
    if (size > 0) {
      variables.putAll(
          Map.of("RANK", "" + index, "WORLD_SIZE", "" + size, "LOCAL_WORLD_SIZE", "" + size));
    }
    if (joining || size == 0) {
      variables.put("MUSTER_JOINING", "1");
    }
    return builder;
  }
}
