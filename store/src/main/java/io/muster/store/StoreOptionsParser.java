package io.muster.store;

import com.google.gson.JsonElement;
import com.google.gson.JsonParser;
import io.muster.core.internal.Durations;
import io.muster.core.internal.Flags;
import io.muster.core.internal.Log;
import io.muster.core.internal.Sizes;
import io.muster.formats.JsonFiles;
import io.muster.transport.PortRange;
import io.muster.transport.wire.Secret;
import java.math.BigDecimal;
import java.nio.file.Path;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.BiConsumer;
import java.util.stream.Collectors;

/** Reads {@link StoreOptions} from variables, and from a JSON file. */
final class StoreOptionsParser {
  /** One setting: its variable, and its key in a file, which is Mooncake's if that has one. */
  private record Setting(
      String variable, String key, BiConsumer<StoreOptions.Builder, String> set) {}

  private static final List<Setting> ALL =
      List.of(
          new Setting(
              "MUSTER_STORE_ADDRESSES", "master_server_address", StoreOptions.Builder::addresses),
          new Setting(
              "MUSTER_STORE_MEMORY",
              "global_segment_size",
              (to, text) -> to.memory(Sizes.parse(text))),
          new Setting(
              "MUSTER_STORE_REPLICAS", "replica_num", (to, text) -> to.replicas(number(text))),
          new Setting("MUSTER_STORE_LEASE", "lease", (to, text) -> to.lease(Durations.parse(text))),
          new Setting(
              "MUSTER_STORE_TIMEOUT", "timeout", (to, text) -> to.timeout(Durations.parse(text))),
          new Setting(
              "MUSTER_STORE_DIRECT_MAPPING",
              "direct_mapping",
              (to, text) -> to.directMapping(flag(text))),
          new Setting(
              "MUSTER_BIND_ADDRESS",
              "local_hostname",
              (to, text) -> to.bindAddress(text.replaceFirst("^([^:]+):\\d+$", "$1"))),
          new Setting(
              "MUSTER_PORT_RANGE",
              "port_range",
              (to, text) ->
                  to.portRange(PortRange.parse(text).first(), PortRange.parse(text).last())));

  /** The variable that Mooncake reads in the place of each of its keys that has an effect here. */
  private static final Map<String, String> MOONCAKE_VARIABLES =
      Map.of(
          "master_server_address", "MOONCAKE_MASTER",
          "global_segment_size", "MOONCAKE_GLOBAL_SEGMENT_SIZE",
          "local_hostname", "MOONCAKE_LOCAL_HOSTNAME",
          "protocol", "MOONCAKE_PROTOCOL");

  /** Mooncake's keys for things that this store does not have. */
  private static final Set<String> UNUSED =
      Set.of(
          "metadata_server",
          "local_buffer_size",
          "device_name",
          "protocol",
          "master_metrics_port",
          "check_server");

  private StoreOptionsParser() {}

  /** Reads Mooncake's lease, in which a bare number is milliseconds. */
  private static Duration leaseTtl(String text) {
    return text.matches("[\\d.]+") ? Duration.ofMillis(number(text)) : Durations.parse(text);
  }

  private static int number(String text) {
    StoreOptions.require(text.matches("-?\\d{1,9}(\\.0+)?"), "Give a whole number.");
    return new BigDecimal(text).intValue();
  }

  private static boolean flag(String text) {
    StoreOptions.require(!text.isBlank(), "Give true or false.");
    return Flags.parse(text, "Give true or false.");
  }

  /**
   * Reads Mooncake's variables, then the file, which Mooncake prefers too, and then Muster's
   * variables.
   */
  static StoreOptions.Builder fromEnvironment(Map<String, String> variables) {
    StoreOptions.Builder builder = StoreOptions.builder();
    String file = variables.getOrDefault("MUSTER_STORE_CONFIG", "").strip();
    file = file.isEmpty() ? variables.getOrDefault("MOONCAKE_CONFIG_PATH", "").strip() : file;
    Map<String, String> texts = file.isEmpty() ? Map.of() : textsIn(Path.of(file));
    MOONCAKE_VARIABLES.forEach(
        (key, variable) -> {
          // One that is overridden may be meant for Mooncake itself, so it is not even checked.
          if (texts.getOrDefault(key, "").isBlank() && !isSetByVariable(key, variables)) {
            read(builder, variable, key, variables.getOrDefault(variable, ""));
          }
        });
    readAll(builder, file, texts);
    for (Setting setting : ALL) {
      apply(builder, setting.set, setting.variable, variables.getOrDefault(setting.variable, ""));
    }
    return builder.secret(Secret.from(Secret.Realm.STORE, variables));
  }

  private static boolean isSetByVariable(String key, Map<String, String> variables) {
    return ALL.stream()
        .anyMatch(
            each -> each.key.equals(key) && !variables.getOrDefault(each.variable, "").isBlank());
  }

  private static void apply(
      StoreOptions.Builder builder,
      BiConsumer<StoreOptions.Builder, String> set,
      String name,
      String text) {
    try {
      if (!text.isBlank()) {
        set.accept(builder, text.strip());
      }
    } catch (IllegalArgumentException e) {
      throw new IllegalArgumentException(
          "%s is \"%s\". %s".formatted(name, text, e.getMessage()), e);
    }
  }

  static StoreOptions.Builder fromFile(Path file) {
    StoreOptions.Builder builder = StoreOptions.builder();
    readAll(builder, file.toString(), textsIn(file));
    return builder;
  }

  private static Map<String, String> textsIn(Path file) {
    Map<String, String> texts = new LinkedHashMap<>();
    JsonFiles.read(file, (key, json) -> texts.put(key, textOf(JsonParser.parseReader(json))));
    return texts;
  }

  private static void readAll(
      StoreOptions.Builder builder, String file, Map<String, String> texts) {
    texts.forEach((key, text) -> read(builder, key + " in " + file, key, text));
  }

  /** Applies the text of a key. The name is what a message calls it. */
  private static void read(StoreOptions.Builder builder, String name, String key, String text) {
    Setting setting = ALL.stream().filter(each -> each.key.equals(key)).findAny().orElse(null);
    if (setting != null) {
      apply(builder, setting.set, name, text);
    } else if (key.equals("default_kv_lease_ttl")) {
      apply(builder, (to, ttl) -> to.lease(leaseTtl(ttl)), name, text);
    } else if (key.equals("protocol") && !text.isBlank() && !text.strip().equalsIgnoreCase("tcp")) {
      Log.warn(name + " is " + text + ", but between hosts the store has only TCP.");
    } else if (!UNUSED.contains(key)) {
      List<String> known = ALL.stream().map(Setting::key).toList();
      Log.warn("%s is ignored. The store reads %s.".formatted(name, known));
    }
  }

  private static String textOf(JsonElement value) {
    if (value.isJsonArray()) {
      return value.getAsJsonArray().asList().stream()
          .map(StoreOptionsParser::textOf)
          .collect(Collectors.joining(","));
    }
    return value.isJsonNull()
        ? ""
        : value.isJsonPrimitive() ? value.getAsString() : value.toString();
  }
}
