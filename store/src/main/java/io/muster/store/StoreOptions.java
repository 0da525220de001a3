package io.muster.store;

import io.muster.core.internal.Durations;
import io.muster.core.internal.Sizes;
import io.muster.store.index.Entry;
import io.muster.transport.PortRange;
import io.muster.transport.wire.Secret;
import java.net.InetAddress;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** How a process reaches a store, and what it contributes it. Immutable. */
public final class StoreOptions {
  private static final int DEFAULT_PORT = 5711;
  private static final long MIN_MEMORY = 4096;
  private static final Pattern ADDRESS =
      Pattern.compile("(\\[[0-9a-fA-F:.]+]|[\\w.-]+)(?::(\\d{1,5}))?");

  private final Builder values;

  private StoreOptions(Builder values) {
    this.values = values;
  }

  /** Starts from the defaults. Of the variables, only {@code MUSTER_STORE_SECRET} counts. */
  public static Builder builder() {
    return new Builder();
  }

  /**
   * Reads Mooncake's variables, then the file that {@code MUSTER_STORE_CONFIG} names, if any, and
   * then Muster's variables.
   */
  public static StoreOptions fromEnvironment() {
    return fromEnvironment(System.getenv());
  }

  /** Reads the options as {@link #fromEnvironment()} does, but from these variables. */
  public static StoreOptions fromEnvironment(Map<String, String> variables) {
    return StoreOptionsParser.fromEnvironment(variables).build();
  }

  /** Reads a JSON file, which may be one for Mooncake. */
  public static StoreOptions fromFile(Path file) {
    return StoreOptionsParser.fromFile(file).build();
  }

  /** Returns a builder that starts from these options. */
  public Builder toBuilder() {
    return values.copy();
  }

  /** Returns the nodes that a client calls, or that a node joins, each with its port. */
  public List<String> addresses() {
    return values.addresses.isEmpty() ? List.of("127.0.0.1:" + DEFAULT_PORT) : values.addresses;
  }

  /**
   * Returns the nodes that a node on this address tries to join. The default address is loopback,
   * so it applies only to a node that is on loopback too.
   */
  List<String> addressesToJoin(InetAddress own) {
    return own.isLoopbackAddress() ? addresses() : values.addresses;
  }

  /** Returns the port on which a node serves the index. */
  public int port() {
    String first = addresses().getFirst();
    return values.port >= 0
        ? values.port
        : Integer.parseInt(first.substring(first.lastIndexOf(':') + 1));
  }

  /** Returns the bytes to contribute, if they were set. */
  public OptionalLong memory() {
    return values.memory < 0 ? OptionalLong.empty() : OptionalLong.of(values.memory);
  }

  public int replicas() {
    return values.replicas;
  }

  public Duration lease() {
    return values.lease;
  }

  public Duration timeout() {
    return values.timeout;
  }

  public boolean directMapping() {
    return values.directMapping;
  }

  public Optional<String> bindAddress() {
    return Optional.ofNullable(values.bindAddress);
  }

  Secret secret() {
    return values.secret;
  }

  PortRange dataPorts() {
    return values.dataPorts;
  }

  static int checkReplicas(int replicas) {
    require(
        replicas >= 1 && replicas <= Entry.MAX_REPLICAS,
        "Give 1 to " + Entry.MAX_REPLICAS + " replicas, not " + replicas + ".");
    return replicas;
  }

  static void require(boolean condition, String fix) {
    if (!condition) {
      throw new IllegalArgumentException(fix);
    }
  }

  @Override
  public String toString() {
    return "addresses=%s, port=%d, bindAddress=%s, memory=%s, replicas=%d, lease=%s, timeout=%s, directMapping=%s"
        .formatted(
            addresses(),
            port(),
            bindAddress().orElse("default"),
            values.memory < 0 ? "default" : Sizes.format(values.memory),
            replicas(),
            Durations.format(Durations.toNanos(lease())),
            Durations.format(Durations.toNanos(timeout())),
            directMapping());
  }

  /** Each method throws {@link IllegalArgumentException} for a value that cannot be right. */
  public static final class Builder {
    private List<String> addresses = List.of();
    private int port = -1;
    private long memory = -1;
    private int replicas = 1;
    private Duration lease = Duration.ofSeconds(5);
    private Duration timeout = Duration.ofSeconds(30);
    private boolean directMapping = true;
    private @Nullable String bindAddress;
    private Secret secret = Secret.from(Secret.Realm.STORE, System.getenv());
    private PortRange dataPorts = PortRange.ANY;

    private Builder() {}

    private Builder copy() {
      Builder copy = new Builder();
      copy.addresses = addresses;
      copy.port = port;
      copy.memory = memory;
      copy.replicas = replicas;
      copy.lease = lease;
      copy.timeout = timeout;
      copy.directMapping = directMapping;
      copy.bindAddress = bindAddress;
      copy.secret = secret;
      copy.dataPorts = dataPorts;
      return copy;
    }

    /**
     * Sets some of the nodes, as {@code host:port,host:port}. The default is {@code
     * 127.0.0.1:5711}.
     */
    public Builder addresses(String list) {
      addresses = Stream.of(list.split(",", -1)).map(Builder::withPort).toList();
      return this;
    }

    private static String withPort(String address) {
      Matcher parts = ADDRESS.matcher(address.strip());
      int port =
          !parts.matches()
              ? 0
              : parts.group(2) == null ? DEFAULT_PORT : Integer.parseInt(parts.group(2));
      require(
          port >= 1 && port <= 65535,
          "\"" + address + "\" is no node's address. Write them like host1:5711,host2:5711.");
      return parts.group(1) + ":" + port;
    }

    /** Sets a node's own port; zero picks a free one. The default is that of the first address. */
    public Builder port(int port) {
      require(port >= 0 && port <= 65535, "Give a port from 0 to 65535, not " + port + ".");
      this.port = port;
      return this;
    }

    /** Sets the bytes to contribute. The default is 1 GiB for a node, and none for a client. */
    public Builder memory(long bytes) {
      require(
          bytes == 0 || (bytes >= MIN_MEMORY && bytes <= 1L << 48),
          "Contribute 0 bytes, or 4 KiB to 256 TiB, not "
              + bytes
              + " bytes. A size may have a unit, as in 16gb.");
      memory = bytes;
      return this;
    }

    /**
     * Sets how many copies this process's puts make, each on a node of its own. The default is 1.
     */
    public Builder replicas(int replicas) {
      this.replicas = checkReplicas(replicas);
      return this;
    }

    /**
     * Sets for how long this process's reads keep a value from removal and eviction. The default is
     * 5 s.
     */
    public Builder lease(Duration lease) {
      require(!lease.isNegative() && lease.toDays() < 365, "Give a lease from zero to a year.");
      this.lease = lease;
      return this;
    }

    /**
     * Sets how long each step of a call waits for a store or node that does not answer. The default
     * is 30 s.
     */
    public Builder timeout(Duration timeout) {
      require(
          timeout.toDays() < 365 && timeout.toMillis() > 0, "Give a timeout from 1 ms to a year.");
      this.timeout = timeout;
      return this;
    }

    /**
     * Sets whether the pools of nodes on this host are mapped into this process, which is the
     * default, or are reached over TCP.
     */
    public Builder directMapping(boolean directMapping) {
      this.directMapping = directMapping;
      return this;
    }

    /**
     * Sets where to listen: an address, a host name, an interface or a subnet. A node's default is
     * loopback.
     */
    public Builder bindAddress(String name) {
      require(!name.isBlank(), "Give an address, an interface or a subnet of this host.");
      bindAddress = name.strip();
      return this;
    }

    /**
     * Sets the ports from which a process that contributes memory takes its data port. The default
     * is any.
     */
    public Builder portRange(int first, int last) {
      dataPorts = PortRange.checked(first, last);
      return this;
    }

    /** Sets the secret that both ends of each of the store's connections must prove they know. */
    public Builder secret(String text) {
      require(!text.isBlank(), "The secret is empty. Give a long random text.");
      secret = secret.with(text);
      return this;
    }

    Builder secret(Secret secret) {
      this.secret = secret;
      return this;
    }

    public StoreOptions build() {
      return new StoreOptions(copy());
    }
  }
}
