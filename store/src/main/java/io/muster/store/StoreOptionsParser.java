package io.muster.store;

import com.google.gson.JsonElement;
import com.google.gson.JsonParseException;
import com.google.gson.JsonParser;
import com.google.gson.Strictness;
import com.google.gson.stream.JsonReader;
import io.muster.core.internal.Durations;
import io.muster.core.internal.Sizes;
import io.muster.transport.PortRange;
import io.muster.transport.wire.Secret;
import java.io.IOException;
import java.lang.System.Logger.Level;
import java.math.BigDecimal;
import java.nio.charset.CharacterCodingException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.BiConsumer;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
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
          new Setting(
              "MUSTER_STORE_LEASE",
              "lease",
              (to, text) -> to.lease(text.equals("0") ? Duration.ZERO : Durations.parse(text))),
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

  /** Mooncake's keys for things that this store does not have. */
  private static final Set<String> UNUSED =
      Set.of(
          "metadata_server",
          "local_buffer_size",
          "device_name",
          "protocol",
          "master_metrics_port",
          "check_server");

  private static final System.Logger LOG = System.getLogger("io.muster");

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
    StoreOptions.require(text.matches("(?i)1|true|yes|0|false|no"), "Give true or false.");
    return text.matches("(?i)1|true|yes");
  }

  static StoreOptions.Builder fromEnvironment(Map<String, String> variables) {
    String file = variables.getOrDefault("MUSTER_STORE_CONFIG", "").strip();
    file = file.isEmpty() ? variables.getOrDefault("MOONCAKE_CONFIG_PATH", "").strip() : file;
    StoreOptions.Builder builder =
        file.isEmpty() ? StoreOptions.builder() : fromFile(Path.of(file));
    for (Setting setting : ALL) {
      apply(builder, setting.set, setting.variable, variables.getOrDefault(setting.variable, ""));
    }
    return builder.secret(Secret.from(Secret.Realm.STORE, variables));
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
    Set<String> seen = new HashSet<>();
    try (JsonReader json = new JsonReader(Files.newBufferedReader(file))) {
      json.setStrictness(Strictness.STRICT);
      for (json.beginObject(); json.hasNext(); ) {
        String key = json.nextName();
        StoreOptions.require(seen.add(key), file + " has " + key + " twice. Keep one.");
        read(builder, file, key, JsonParser.parseReader(json));
      }
      json.endObject();
      var _ = json.peek(); // Throws if more follows.
    } catch (NoSuchFileException e) {
      throw new IllegalArgumentException(
          "There is no file " + file.toAbsolutePath() + " with the store's settings.", e);
    } catch (CharacterCodingException e) {
      throw new IllegalArgumentException(file + " is not UTF-8. Save it as that.", e);
    } catch (IOException | IllegalStateException | JsonParseException e) {
      Matcher place =
          Pattern.compile(" at line \\d+ column \\d+").matcher(String.valueOf(e.getMessage()));
      throw new IllegalArgumentException(
          place.find()
              ? file
                  + " is not one JSON object"
                  + place.group()
                  + ". Look for a comment, a stray comma or a missing quote."
              : "Cannot read " + file + ": " + e + ".",
          e);
    }
    return builder;
  }

  private static void read(StoreOptions.Builder builder, Path file, String key, JsonElement value) {
    String text = textOf(value);
    Setting setting = ALL.stream().filter(each -> each.key.equals(key)).findAny().orElse(null);
    String name = key + " in " + file;
    if (setting != null) {
      apply(builder, setting.set, name, text);
    } else if (key.equals("default_kv_lease_ttl")) {
      apply(builder, (to, ttl) -> to.lease(leaseTtl(ttl)), name, text);
    } else if (key.equals("protocol") && !text.isBlank() && !text.strip().equalsIgnoreCase("tcp")) {
      LOG.log(Level.WARNING, name + " is " + text + ", but between hosts the store has only TCP.");
    } else if (!UNUSED.contains(key)) {
      List<String> known = ALL.stream().map(Setting::key).toList();
      LOG.log(Level.WARNING, "%s is ignored. The store reads %s.".formatted(name, known));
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
