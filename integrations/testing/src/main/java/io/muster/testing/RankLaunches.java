package io.muster.testing;

import io.muster.GroupOptions;
import io.muster.core.MusterException;
import io.muster.core.RankFailedException;
import io.muster.spawn.Jvm;
import io.muster.spawn.LaunchSpec;
import io.muster.spawn.LocalRendezvous;
import io.muster.spawn.RankProcess;
import io.muster.transport.wire.Secret;
import java.io.IOException;
import java.net.URI;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;

/**
 * The steps that {@link LocalRanks}, {@link ThreadRanks} and {@link RunningRanks} share in starting
 * ranks.
 */
final class RankLaunches {
  private RankLaunches() {}

  /**
   * Applies a test's changes to default options, so that they can be read. The rank and the
   * rendezvous in the result are placeholders.
   */
  static GroupOptions optionsOf(int size, Consumer<GroupOptions.Builder> change) {
    GroupOptions.Builder builder =
        GroupOptions.builder().rank(0).size(size).rendezvous(URI.create("tcp://127.0.0.1:1"));
    change.accept(builder);
    return builder.build();
  }

  static LocalRendezvous rendezvousFor(GroupOptions options) {
    return new LocalRendezvous(Secret.fromEnvironment().with(options.secret().orElse("")));
  }

  /** Returns how to start all ranks of a group as JVMs with assertions on. */
  static LaunchSpec spec(
      int size, URI rendezvous, Map<String, String> environment, Class<?> main, String[] args) {
    List<String> command =
        Jvm.command(List.of("-ea"), ClassPaths.of(main), main.getName(), List.of(args));
    return new LaunchSpec(command, LaunchSpec.Slots.all(size), rendezvous, environment, true);
  }

  static RankFailedException failureOf(RankProcess failed) {
    return new RankFailedException(
        failed.describeExit() + "\n" + failed.lastErrors(), List.of(failed.rank()));
  }

  /** Starts a process, or something that owns one. */
  interface IoSupplier<T> {
    T start() throws IOException;
  }

  static <T> T unchecked(IoSupplier<T> supplier) {
    try {
      return supplier.start();
    } catch (IOException e) {
      throw cannotStart(e);
    }
  }

  static MusterException cannotStart(IOException cause) {
    return new MusterException("Could not start the ranks: " + cause.getMessage(), cause);
  }
}
