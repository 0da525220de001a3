package io.muster.launcher;

import static java.util.Objects.requireNonNull;

import io.muster.core.MusterException;
import io.muster.core.internal.Durations;
import io.muster.core.internal.Sizes;
import io.muster.store.Removal;
import io.muster.store.StoreFiles;
import io.muster.store.StoreOptions;
import io.muster.store.TensorStore;
import java.io.BufferedOutputStream;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Gatherers;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;

/** {@code muster store}. */
@Command(
    name = "store",
    description = "Run a node of a tensor store, or list, read and write its values.")
final class StoreCommand {
  /** The options that all subcommands have. They override the variables. */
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

    @Option(
        names = "--timeout",
        paramLabel = "TIME",
        description =
            "How long to wait for a store that does not answer. The default is 30s, or 8s for"
                + " status.")
    @Nullable String timeout;

    StoreOptions.Builder options() {
      Map<String, String> variables = new HashMap<>(System.getenv());
      if (config != null) {
        variables.put("MUSTER_STORE_CONFIG", config);
      }
      StoreOptions.Builder options = StoreOptions.fromEnvironment(variables).toBuilder();
      Optional.ofNullable(addresses).ifPresent(options::addresses);
      Optional.ofNullable(timeout).map(Durations::parse).ifPresent(options::timeout);
      return options;
    }
  }

  /** How the subcommands that write keep their values. */
  static final class KeepOptions {
    @Option(names = "--pin", description = "Keep the values from eviction.")
    boolean pin;

    @Option(
        names = "--replicas",
        paramLabel = "N",
        description = "Copies of each value, on different nodes. The default is 1.")
    @Nullable Integer replicas;

    TensorStore applyTo(TensorStore store) {
      TensorStore view = replicas == null ? store : store.withReplicas(replicas);
      return pin ? view.withPinning() : view;
    }
  }

  /** What a subcommand does with the store. */
  private interface Action {
    void on(TensorStore store) throws IOException;
  }

  /** The name of a file that stands for standard input or output. */
  private static final String STANDARD = "-";

  /** Standard output, in UTF-8 whatever the locale, and with its errors thrown. */
  private final OutputStream out =
      new BufferedOutputStream(new FileOutputStream(FileDescriptor.out));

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
                  "Where to listen. The default is loopback; any other needs MUSTER_STORE_SECRET"
                      + " and a trusted network.")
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
      description =
          "Print the number of nodes and keys, the memory in use, and the values evicted and lost.")
  void status(@Mixin CommonOptions common) {
    common.timeout = Objects.requireNonNullElse(common.timeout, "8s");
    try (TensorStore store = connect(common)) {
      System.out.println(store.stats());
    }
  }

  @Command(name = "ls", description = "List keys in order, one on each line.")
  void ls(
      @Mixin CommonOptions common,
      @Parameters(
              paramLabel = "PREFIX",
              defaultValue = "",
              description = "List only those that start with this.")
          String prefix,
      @Option(
              names = {"-l", "--long"},
              description = "Print each value's size in bytes, and a tab, before its key.")
          boolean withSizes,
      @Option(
              names = "--published",
              description = "List published names instead, each after its latest version's number.")
          boolean published)
      throws IOException {
    run(
        common,
        store -> {
          if (published) {
            for (Map.Entry<String, Long> each : store.versions().entrySet()) {
              if (each.getKey().startsWith(text(prefix))) {
                println(each.getValue() + "\t" + printable(each.getKey()));
              }
            }
            return;
          }
          for (Iterator<List<String>> pages =
                  store.keys(text(prefix)).gather(Gatherers.windowFixed(1000)).iterator();
              pages.hasNext(); ) {
            List<String> keys = pages.next();
            List<OptionalLong> sizes = withSizes ? store.size(keys) : List.of();
            for (int i = 0; i < keys.size(); i++) {
              if (!withSizes || sizes.get(i).isPresent()) {
                println(
                    (withSizes ? sizes.get(i).getAsLong() + "\t" : "") + printable(keys.get(i)));
              }
            }
          }
        });
  }

  @Command(
      name = "get",
      description =
          "Write a value's bytes to a file. A tensor's begin with its header; see export.")
  void get(
      @Mixin CommonOptions common,
      @Parameters(paramLabel = "KEY") String key,
      @Parameters(
              paramLabel = "FILE",
              defaultValue = STANDARD,
              description = "The default, -, is standard output.")
          String file)
      throws IOException {
    run(
        common,
        store -> {
          try (Spool spool = new Spool(file.equals(STANDARD) ? null : Path.of(file))) {
            if (!files(store).get(text(key), spool.path())) {
              throw store.versions().containsKey(key)
                  ? new MusterException(
                      quote(List.of(key))
                          + " is a published name, not a key. Use `muster store export FILE"
                          + " --published NAME`.")
                  : noValue(List.of(key));
            }
            spool.drainTo(out);
          }
        });
  }

  @Command(name = "put", description = "Store a file's bytes under a key.")
  void put(
      @Mixin CommonOptions common,
      @Mixin KeepOptions keep,
      @Parameters(paramLabel = "KEY") String key,
      @Parameters(
              paramLabel = "FILE",
              defaultValue = STANDARD,
              description = "The default, -, is standard input.")
          String file,
      @Option(names = "--replace", description = "Replace any value that the key has.")
          boolean replace)
      throws IOException {
    run(
        common,
        store -> {
          try (Spool spool = new Spool(file.equals(STANDARD) ? null : Path.of(file))) {
            spool.fillFrom(System.in);
            if (replace) {
              files(keep.applyTo(store)).upsert(text(key), spool.path());
            } else if (!files(keep.applyTo(store)).put(text(key), spool.path())) {
              throw new MusterException(
                  quote(List.of(key)) + " has a value already. Add --replace to replace it.");
            }
          }
        });
  }

  @Command(name = "rm", description = "Remove values.")
  void rm(
      @Mixin CommonOptions common,
      @Parameters(paramLabel = "KEY", arity = "0..*") @Nullable List<String> given,
      @Option(names = "--prefix", description = "Remove all keys that start with each argument.")
          boolean byPrefix,
      @Option(names = "--all", description = "Remove all keys.") boolean all,
      @Option(
              names = "--published",
              description = "Remove published names instead, with their versions.")
          boolean published)
      throws IOException {
    // An unset shell variable gives an empty prefix, which would match everything.
    if (given == null ? !all : all || given.contains("")) {
      throw badUsage(
          "Name the keys or prefixes to remove, none of them empty, or give --all alone.");
    }
    List<String> arguments = given == null ? List.of("") : given;
    boolean arePrefixes = byPrefix || all;
    run(
        common,
        store -> {
          Function<String, Stream<String>> matches =
              !arePrefixes
                  ? Stream::of
                  : published
                      ? prefix ->
                          store.versions().keySet().stream().filter(name -> name.startsWith(prefix))
                      : store::keys;
          List<String> keys =
              arguments.stream().map(StoreCommand::text).flatMap(matches).distinct().toList();
          List<Removal> results =
              published
                  ? keys.stream()
                      .map(name -> store.unpublish(name) ? Removal.REMOVED : Removal.ABSENT)
                      .toList()
                  : store.remove(keys);
          Map<Removal, List<String>> byResult =
              IntStream.range(0, keys.size())
                  .boxed()
                  .collect(
                      Collectors.groupingBy(
                          results::get, Collectors.mapping(keys::get, Collectors.toList())));
          if (byResult.containsKey(Removal.LEASED)) {
            throw new MusterException(
                "A reader's lease keeps %s. Try again when it has run out, which takes 5 s by default."
                    .formatted(quote(byResult.get(Removal.LEASED))));
          }
          if (byResult.containsKey(Removal.ABSENT) && !arePrefixes) {
            throw noValue(byResult.get(Removal.ABSENT));
          }
        });
  }

  @Command(
      name = "import",
      description =
          "Store the tensors of a safetensors file, in the place of any values of their keys.")
  void importFile(
      @Mixin CommonOptions common,
      @Mixin KeepOptions keep,
      @Parameters(
              paramLabel = "FILE",
              description = "The file, the index file of a model's shards, or their folder.")
          Path file,
      @Option(
              names = "--prefix",
              paramLabel = "TEXT",
              defaultValue = "",
              description = "Put this before each tensor's name.")
          String prefix,
      @Option(
              names = "--publish",
              paramLabel = "NAME",
              description = "Publish them as the next version of this name instead.")
          @Nullable String name)
      throws IOException {
    run(
        common,
        store -> {
          checkNotBoth(prefix, name);
          StoreFiles files = files(keep.applyTo(store));
          println(
              name == null
                  ? "Imported %d values.".formatted(files.importKeys(file, text(prefix)))
                  : "Published version %d of %s."
                      .formatted(files.importVersion(file, text(name)), printable(name)));
        });
  }

  @Command(
      name = "export",
      description =
          "Write all values and latest versions to a safetensors file, from which import restores"
              + " them.")
  void exportFile(
      @Mixin CommonOptions common,
      @Parameters(paramLabel = "FILE") Path file,
      @Option(
              names = "--prefix",
              paramLabel = "TEXT",
              defaultValue = "",
              description =
                  "Take only the keys and names that start with this, and leave it out of the"
                      + " file.")
          String prefix,
      @Option(
              names = "--published",
              paramLabel = "NAME",
              description = "Take only the latest version of this name, as a plain model.")
          @Nullable String name)
      throws IOException {
    run(
        common,
        store -> {
          checkNotBoth(prefix, name);
          if (name != null) {
            long number =
                files(store)
                    .exportVersion(text(name), file)
                    .orElseThrow(() -> noValue(List.of(name)));
            println("Exported version %d of %s.".formatted(number, printable(name)));
          } else if (store.keys(text(prefix)).findAny().isEmpty()
              && store.versions().keySet().stream().noneMatch(each -> each.startsWith(prefix))) {
            // An empty file could take the place of the export that a restarted store still needs.
            throw new MusterException(
                "The store has nothing%s to export, so no file was written. See `muster store ls`."
                    .formatted(
                        prefix.isEmpty() ? "" : " with the prefix " + quote(List.of(prefix))));
          } else {
            println("Exported %d values.".formatted(files(store).exportKeys(prefix, file)));
          }
        });
  }

  private static void checkNotBoth(String prefix, @Nullable String name) {
    if (!prefix.isEmpty() && name != null) {
      throw new IllegalArgumentException(
          "A published version has a name and no prefix. Give one of the two.");
    }
  }

  /** Connects as a client whose reads take no leases, so that they keep nothing from removal. */
  private TensorStore connect(CommonOptions common) {
    return checked(
        () -> TensorStore.connect(common.options().memory(0).lease(Duration.ZERO).build()));
  }

  private void run(CommonOptions common, Action action) throws IOException {
    try (TensorStore store = connect(common)) {
      action.on(store);
      out.flush();
    } catch (IllegalArgumentException e) {
      throw new MusterException(String.valueOf(e.getMessage()), e);
    }
  }

  private static StoreFiles files(TensorStore store) {
    return store.files().withProgress(new ProgressLine(System.err, System::nanoTime));
  }

  private void println(String line) throws IOException {
    out.write((line + "\n").getBytes(StandardCharsets.UTF_8));
  }

  /**
   * Refuses an argument whose bytes the JVM could not decode, because it would name another key.
   */
  private static String text(String argument) {
    if (argument.indexOf('\ufffd') >= 0) {
      throw new IllegalArgumentException(
          "An argument is not text in this locale. Set LC_ALL=C.UTF-8, and write it in UTF-8.");
    }
    return argument;
  }

  /** Returns a key as a JSON string if it would otherwise break its line, or control a terminal. */
  private static String printable(String key) {
    if (!key.startsWith("\"") && key.chars().noneMatch(Character::isISOControl)) {
      return key;
    }
    return Pattern.compile("[\\p{Cc}\"\\\\]")
        .matcher(key)
        .replaceAll(found -> "\\\\u%04x".formatted((int) found.group().charAt(0)))
        .transform(escaped -> '"' + escaped + '"');
  }

  private static String quote(List<String> keys) {
    String more = keys.size() == 1 ? "" : " and %d more".formatted(keys.size() - 1);
    String first = printable(keys.getFirst());
    return (first.startsWith("\"") ? first : '"' + first + '"') + more;
  }

  private static MusterException noValue(List<String> keys) {
    return new MusterException(
        "The store has nothing under %s. `muster store ls` lists its keys, and with --published its versions."
            .formatted(quote(keys)));
  }

  private TensorStore checked(Supplier<TensorStore> start) {
    try {
      return start.get();
    } catch (IllegalArgumentException e) {
      throw badUsage(String.valueOf(e.getMessage()));
    }
  }

  private ParameterException badUsage(String message) {
    CommandSpec subcommand =
        requireNonNull(spec.commandLine().getParseResult().subcommand()).commandSpec();
    return new ParameterException(subcommand.commandLine(), message);
  }
}
