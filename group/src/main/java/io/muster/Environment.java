package io.muster;

import io.muster.core.internal.Durations;
import io.muster.core.internal.Flags;
import io.muster.core.internal.Launchers;
import io.muster.core.internal.Log;
import io.muster.transport.PortRange;
import io.muster.transport.wire.Secret;
import java.net.URI;
import java.util.Locale;
import java.util.Map;
import java.util.StringJoiner;
import java.util.function.BiConsumer;
import java.util.function.Consumer;

/** Reads options from environment variables. A variable that is empty counts as unset. */
final class Environment {
  private final Map<String, String> variables;
  private final LauncherVariables launchers = new LauncherVariables(this::get);

  Environment(Map<String, String> variables) {
    this.variables = variables;
  }

  GroupOptions options() {
    GroupOptions.Builder builder = new GroupOptions.Builder(Secret.from(variables));
    builder.autoJoining(launchers.isRestartedByTorchrun());
    read("MUSTER_JOINING", value -> joining(builder, value));
    read("MUSTER_GRACE_PERIOD", value -> builder.gracePeriod(Durations.parse(value)));
    read("MUSTER_TRANSPORT", builder::transport);
    read("MUSTER_TIMEOUT", value -> builder.timeout(Durations.parse(value)));
    read("MUSTER_FAILURE_TIMEOUT", value -> builder.failureTimeout(Durations.parse(value)));
    read("MUSTER_ON_FAILURE", value -> builder.onFailure(choice(FailurePolicy.class, value)));
    read("MUSTER_BIND_ADDRESS", builder::bindAddress);
    read("MUSTER_PORT_RANGE", value -> portRange(builder, value));
    read("MUSTER_INSECURE", text -> Flags.parse(text, "Give 1 or 0.")); // Only to report a bad one.
    boolean hasRendezvous = read("MUSTER_RENDEZVOUS", value -> builder.rendezvous(uri(value)));
    // What is malformed is reported before what is missing: `muster doctor` runs without a rank.
    boolean joining =
        !isAuto(get("MUSTER_JOINING")) && Flags.parse(get("MUSTER_JOINING"), "Give 1 or 0.");
    // Another launcher's numbers would be those of the joiners among themselves.
    Launchers.Identity names = joining ? Launchers.TORCH : launchers.identity();
    if (!joining) {
      builder.launcherConflict(launchers.checkAgreement());
    }
    BiConsumer<String, Consumer<String>> identity = joining ? this::read : this::require;
    identity.accept(names.rank(), value -> builder.rank(number(value)));
    identity.accept(names.size(), value -> builder.size(number(value)));
    if (!hasRendezvous) {
      findRendezvous(builder);
    }
    try {
      return builder.build();
    } catch (IllegalArgumentException e) {
      throw new IllegalArgumentException(
          e.getMessage() + " Check " + names.rank() + " and " + names.size() + ".", e);
    }
  }

  private static URI uri(String text) {
    if (text.matches("[\\d.]+:\\d+")) {
      throw new IllegalArgumentException("Write it as tcp://" + text + ".");
    }
    return URI.create(text.replace(" ", "%20"));
  }

  /** Warns of a variable that differs from this one only in its underscores or its case. */
  private void warnOfMisspellings(String name) {
    for (String other : variables.keySet()) {
      if (!other.equals(name) && other.replace("_", "").equalsIgnoreCase(name.replace("_", ""))) {
        Log.warn("The variable " + other + " is ignored. Muster reads " + name + ".");
      }
    }
  }

  private static boolean isAuto(String text) {
    return text.equalsIgnoreCase("auto");
  }

  private static void joining(GroupOptions.Builder builder, String text) {
    builder.autoJoining(isAuto(text));
    if (!isAuto(text) && Flags.parse(text, "Give 1, 0 or auto.")) {
      builder.joiningFromEnvironment();
    }
  }

  private void findRendezvous(GroupOptions.Builder builder) {
    if (!launchers.implyRendezvous()) {
      require("MASTER_ADDR", _ -> {});
      require("MASTER_PORT", value -> builder.rendezvous(launchers.rendezvous(number(value))));
    } else if (!read(
        "MASTER_PORT", value -> builder.rendezvous(launchers.rendezvous(number(value))))) {
      builder.rendezvous(launchers.rendezvous(launchers.portOfJob()));
    }
  }

  private static void portRange(GroupOptions.Builder builder, String text) {
    PortRange ports = PortRange.parse(text);
    builder.portRange(ports.first(), ports.last());
  }

  private String get(String name) {
    return variables.getOrDefault(name, "").strip();
  }

  private boolean read(String name, Consumer<String> use) {
    String value = get(name);
    if (value.isEmpty() && name.startsWith("MUSTER_")) {
      warnOfMisspellings(name);
    }
    try {
      if (!value.isEmpty()) {
        use.accept(value);
      }
      return !value.isEmpty();
    } catch (IllegalArgumentException e) {
      throw new IllegalArgumentException(
          "Cannot use " + name + "=" + value + ". " + e.getMessage(), e);
    }
  }

  private void require(String name, Consumer<String> use) {
    if (!read(name, use)) {
      throw new IllegalArgumentException(
          name
              + " is not set. Start the program with `muster run -n N`, or set RANK, WORLD_SIZE,"
              + " and either MUSTER_RENDEZVOUS or MASTER_ADDR and MASTER_PORT. With mpirun on"
              + " several hosts, add `-x MASTER_ADDR=<the host of rank 0>`.");
    }
  }

  private static int number(String text) {
    try {
      return Integer.parseInt(text);
    } catch (NumberFormatException e) {
      throw new IllegalArgumentException("Give a whole number.", e);
    }
  }

  /** Returns the constant with a name, in either case. */
  static <E extends Enum<E>> E choice(Class<E> type, String name) {
    StringJoiner known = new StringJoiner(", ");
    for (E constant : type.getEnumConstants()) {
      if (constant.name().equalsIgnoreCase(name.strip())) {
        return constant;
      }
      known.add(constant.name().toLowerCase(Locale.ROOT));
    }
    throw new IllegalArgumentException("\"" + name + "\" is not one of: " + known + ".");
  }
}
