package io.muster.launcher;

import static java.util.Objects.requireNonNull;

import io.muster.core.internal.Sizes;
import io.muster.store.StoreOptions;
import io.muster.store.TensorStore;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.Optional;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Spec;

/** {@code muster store}. */
@Command(name = "store", description = "Run a node of a tensor store, or ask one what it holds.")
final class StoreCommand {
  /** The options that both subcommands have. They override the variables. */
  static final class CommonOptions {
    @Option(
        names = "--addresses",
        paramLabel = "HOST:PORT,..",
        description = "Nodes of the store. The default is 127.0.0.1:5711.")
    @Nullable String addresses;

    @Option(
        names = "--config",
        paramLabel = "FILE",
        description = "A JSON file of settings, which may be one for Mooncake.")
    @Nullable String config;

    StoreOptions.Builder options() {
      Map<String, String> variables = new HashMap<>(System.getenv());
      if (config != null) {
        variables.put("MUSTER_STORE_CONFIG", config);
      }
      StoreOptions.Builder options = StoreOptions.fromEnvironment(variables).toBuilder();
      return addresses == null ? options : options.addresses(addresses);
    }
  }

  @Spec CommandSpec spec;

  @Command(
      name = "serve",
      description =
          "Run a node until it is stopped. It joins the nodes that answer at --addresses.")
  void serve(
      @Mixin CommonOptions common,
      @Option(
              names = "--memory",
              paramLabel = "SIZE",
              description = "How much to contribute, such as 16gb. The default is 1gb.")
          @Nullable String memory,
      @Option(
              names = "--port",
              paramLabel = "PORT",
              description =
                  "The index's port here; 0 picks one. The default is that of the first address.")
          @Nullable Integer port,
      @Option(
              names = "--bind-address",
              paramLabel = "ADDRESS",
              description =
                  "Where to listen. The default is loopback; any other needs MUSTER_STORE_SECRET and a trusted network.")
          @Nullable String bindAddress)
      throws InterruptedException {
    TensorStore node =
        checked(
            () -> {
              StoreOptions.Builder options = common.options();
              Optional.ofNullable(memory).map(Sizes::parse).ifPresent(options::memory);
              Optional.ofNullable(port).ifPresent(options::port);
              Optional.ofNullable(bindAddress).ifPresent(options::bindAddress);
              return TensorStore.serve(options.build());
            });
    Runtime.getRuntime().addShutdownHook(new Thread(node::close));
    System.out.println("Serving at " + node.addresses() + " (" + node.stats() + ")");
    Thread.currentThread().join();
  }

  @Command(
      name = "status",
      description = "Print the number of nodes and keys, and the memory in use.")
  void status(@Mixin CommonOptions common) {
    Duration timeout = Duration.ofSeconds(8);
    try (TensorStore store =
        checked(() -> TensorStore.connect(common.options().memory(0).timeout(timeout).build()))) {
      System.out.println(store.stats());
    }
  }

  private TensorStore checked(Supplier<TensorStore> start) {
    try {
      return start.get();
    } catch (IllegalArgumentException e) {
      CommandSpec subcommand =
          requireNonNull(spec.commandLine().getParseResult().subcommand()).commandSpec();
      throw new ParameterException(subcommand.commandLine(), String.valueOf(e.getMessage()));
    }
  }
}
