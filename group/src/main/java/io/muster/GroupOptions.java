package io.muster;

import io.muster.core.internal.Durations;
import io.muster.core.internal.Nulls;
import io.muster.core.internal.Ranks;
import io.muster.elastic.rendezvous.RendezvousSchemes;
import io.muster.group.NodeSettings;
import io.muster.group.membership.EntryMode;
import io.muster.group.runtime.RankSession;
import io.muster.transport.Addresses;
import io.muster.transport.BindOptions;
import io.muster.transport.PortRange;
import io.muster.transport.live.LinkPolicy;
import io.muster.transport.wire.Secret;
import java.net.InetAddress;
import java.net.URI;
import java.time.Duration;
import java.util.Map;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * How to connect to a group. The rendezvous has no default, and only a joiner may omit the rank and
 * the size.
 */
public final class GroupOptions {
  private final int rank;
  private final int size;
  private final URI rendezvous;
  private final Transport transport;
  private final Duration timeout;
  private final Duration failureTimeout;
  private final Duration gracePeriod;
  private final FailurePolicy onFailure;
  private final EntryMode entry;
  private final BindOptions binding;
  private final Secret secret;
  private final String launcherConflict;

  private GroupOptions(Builder builder, int rank, int size, URI rendezvous) {
    this.rank = rank;
    this.size = size;
    this.rendezvous = rendezvous;
    transport = builder.transport;
    timeout = builder.timeout;
    failureTimeout = builder.failureTimeout;
    gracePeriod = builder.gracePeriod;
    launcherConflict = builder.launcherConflict;
    onFailure = builder.onFailure;
    entry = builder.entry;
    binding = builder.binding;
    secret = builder.secret;
  }

  /**
   * Returns a builder with the defaults. Of the environment it reads only {@code MUSTER_SECRET} and
   * {@code MUSTER_INSECURE}.
   */
  public static Builder builder() {
    return new Builder(Secret.fromEnvironment());
  }

  /**
   * Returns the options in {@code RANK}, {@code WORLD_SIZE}, {@code MASTER_ADDR}, {@code
   * MASTER_PORT} and the {@code MUSTER_} variables, or in those that torchrun, mpirun and srun set.
   *
   * @throws IllegalArgumentException naming a variable that is missing or malformed
   */
  public static GroupOptions fromEnvironment() {
    return fromEnvironment(System.getenv());
  }

  /** Returns the options in these variables, for programs that are launchers themselves. */
  public static GroupOptions fromEnvironment(Map<String, String> variables) {
    Nulls.refuse("map of variables", variables);
    return new Environment(variables).options();
  }

  /** Returns a builder that starts from these options. */
  public Builder toBuilder() {
    Builder builder =
        new Builder(secret)
            .rendezvous(rendezvous)
            .transport(transport)
            .timeout(timeout)
            .failureTimeout(failureTimeout)
            .gracePeriod(gracePeriod)
            .onFailure(onFailure);
    builder.rank = rank < 0 ? null : rank;
    builder.size = size == 0 ? null : size;
    builder.entry = entry;
    builder.launcherConflict = launcherConflict;
    builder.binding = binding;
    return builder;
  }

  /** See {@link Builder#rank}. It is -1 if a joiner was given none. */
  public int rank() {
    return rank;
  }

  /** See {@link Builder#size}. It is 0 if a joiner was given none. */
  public int size() {
    return size;
  }

  /** See {@link Builder#rendezvous}. */
  public URI rendezvous() {
    return rendezvous;
  }

  /** See {@link Builder#transport(Transport)}. */
  public Transport transport() {
    return transport;
  }

  /** See {@link Builder#timeout}. */
  public Duration timeout() {
    return timeout;
  }

  /** See {@link Builder#failureTimeout}. */
  public Duration failureTimeout() {
    return failureTimeout;
  }

  /** See {@link Builder#gracePeriod}. */
  public Duration gracePeriod() {
    return gracePeriod;
  }

  /** See {@link Builder#onFailure}. */
  public FailurePolicy onFailure() {
    return onFailure;
  }

  /** See {@link Builder#joining}. */
  public boolean joining() {
    return entry != EntryMode.FOUNDER && !autoJoining();
  }

  /** See {@link Builder#autoJoining}. */
  public boolean autoJoining() {
    return entry == EntryMode.AUTO;
  }

  /** Returns a sentence on launchers whose variables disagree, after a space, or nothing. */
  String launcherConflict() {
    return launcherConflict;
  }

  /** See {@link Builder#secret}. */
  public Optional<String> secret() {
    return Optional.of(secret.reveal()).filter(text -> !text.isEmpty());
  }

  RankSession.Settings settings() {
    LinkPolicy links = LinkPolicy.valueOf(transport.name());
    NodeSettings node =
        new NodeSettings(
            rank,
            size,
            entry,
            Durations.toNanos(timeout),
            Durations.toNanos(failureTimeout),
            onFailure.toLossPolicy());
    return new RankSession.Settings(node, rendezvous, links, binding, secret, gracePeriod);
  }

  @Override
  public String toString() {
    return "GroupOptions[rank=%d, size=%d, rendezvous=%s, transport=%s]"
        .formatted(rank, size, rendezvous, transport);
  }

  /** Builds options. Each method throws {@link IllegalArgumentException} for a bad value. */
  public static final class Builder {
    private @Nullable Integer rank;
    private @Nullable Integer size;
    private @Nullable URI rendezvous;
    private Transport transport = Transport.AUTO;
    private Duration timeout = Duration.ofMinutes(10);
    private Duration failureTimeout = Duration.ofSeconds(10);
    private Duration gracePeriod = Duration.ZERO;
    private String launcherConflict = "";
    private FailurePolicy onFailure = FailurePolicy.CONTINUE;
    private EntryMode entry = EntryMode.FOUNDER;
    private BindOptions binding = BindOptions.DEFAULT;
    private Secret secret;

    Builder(Secret secret) {
      this.secret = secret;
    }

    /** Sets this process's number in the group, from 0. */
    public Builder rank(int rank) {
      if (rank < 0 || rank >= Ranks.MAX_SIZE) {
        throw new IllegalArgumentException(
            "The rank is %d. Give 0 to %d.".formatted(rank, Ranks.MAX_SIZE - 1));
      }
      this.rank = rank;
      return this;
    }

    /** Sets the number of ranks, from 1 to 4096. */
    public Builder size(int size) {
      if (size < 1 || size > Ranks.MAX_SIZE) {
        throw new IllegalArgumentException(
            "The size is %d. Give 1 to %d.".formatted(size, Ranks.MAX_SIZE));
      }
      this.size = size;
      return this;
    }

    /**
     * Sets where the ranks meet: {@code tcp://host:port}, {@code file:///path}, {@code
     * hazelcast://host:port/job}, or a URI whose scheme a {@link
     * io.muster.spi.RendezvousStoreProvider} serves.
     */
    public Builder rendezvous(URI rendezvous) {
      Nulls.refuse("rendezvous", rendezvous);
      this.rendezvous = RendezvousSchemes.check(rendezvous);
      return this;
    }

    /** Sets how data travels. The default is {@link Transport#AUTO}. */
    public Builder transport(Transport transport) {
      this.transport = Nulls.refuse("transport", transport);
      return this;
    }

    /** Sets the transport by its name, in either case. */
    public Builder transport(String name) {
      Nulls.refuse("transport", name);
      return transport(Environment.choice(Transport.class, name));
    }

    /**
     * Sets how long connecting, and each operation, may wait for other ranks. The default is 10
     * minutes.
     */
    public Builder timeout(Duration timeout) {
      this.timeout = positive("timeout", timeout);
      return this;
    }

    /** Sets how long a rank may be silent before it is dropped. The default is 10 seconds. */
    public Builder failureTimeout(Duration failureTimeout) {
      this.failureTimeout = positive("failure timeout", failureTimeout);
      return this;
    }

    /**
     * Sets how long the group stays open after SIGTERM, unless the program closes it first. The JVM
     * waits for that, so the program can finish its step and save: see {@link
     * ProcessGroup#shutdownRequested}. The default is zero.
     */
    public Builder gracePeriod(Duration gracePeriod) {
      if (Nulls.refuse("grace period", gracePeriod).isNegative()) {
        throw new IllegalArgumentException(
            "The grace period is " + gracePeriod + ". Give zero or more.");
      }
      this.gracePeriod = gracePeriod;
      return this;
    }

    /**
     * Sets what a collective does when it loses a rank. The default is {@link
     * FailurePolicy#CONTINUE}.
     */
    public Builder onFailure(FailurePolicy policy) {
      this.onFailure = Nulls.refuse("policy", policy);
      return this;
    }

    /**
     * Makes this process a joiner, which enters a running group by {@link ProcessGroup#join}. Until
     * then its collectives run over itself alone. Without a rank it gets the lowest empty slot, or
     * a new one.
     */
    public Builder joining(boolean joining) {
      entry = joining ? EntryMode.LOCAL_JOINER : EntryMode.FOUNDER;
      return this;
    }

    /**
     * Makes this process found the group if none is running at the rendezvous, and else be a joiner
     * for its rank's slot, for which {@link ProcessGroup#isMember} is false until it has joined. So
     * a scheduler can start it again with the same options. The size is the number of founders; a
     * rank beyond that always joins.
     */
    public Builder autoJoining(boolean autoJoining) {
      entry = autoJoining ? EntryMode.AUTO : entry == EntryMode.AUTO ? EntryMode.FOUNDER : entry;
      return this;
    }

    void launcherConflict(String sentence) {
      launcherConflict = sentence;
    }

    /**
     * Makes it a joiner whose collectives throw until it has joined: the program may not know that
     * it is one.
     */
    void joiningFromEnvironment() {
      entry = EntryMode.JOINER;
    }

    /** Sets the address to listen on. The default is the one that reaches the rendezvous. */
    public Builder bindAddress(InetAddress address) {
      Nulls.refuse("bind address", address);
      if (address.isAnyLocalAddress()) {
        throw new IllegalArgumentException(
            "Peers cannot reach the wildcard address "
                + address.getHostAddress()
                + ". Give the address of one interface.");
      }
      if (Addresses.isScoped(address)) {
        throw new IllegalArgumentException(
            "Peers cannot use the link-local address "
                + address.getHostAddress()
                + ". Give a global or unique local one.");
      }
      binding = new BindOptions(address, binding.ports());
      return this;
    }

    /**
     * Sets the address to listen on: by literal, host name, interface ({@code eth0}) or subnet
     * ({@code 10.1.0.0/16}).
     */
    public Builder bindAddress(String name) {
      Nulls.refuse("bind address", name);
      return bindAddress(Addresses.named(name));
    }

    /** Sets the ports to listen on, inclusive. By default the system picks them. */
    public Builder portRange(int first, int last) {
      binding = new BindOptions(binding.address(), PortRange.checked(first, last));
      return this;
    }

    /**
     * Sets what every connection must prove that it knows. It is needed to listen beyond loopback,
     * and should be long and random. The default is {@code MUSTER_SECRET}. {@code MUSTER_ENCRYPT=1}
     * encrypts with it.
     */
    public Builder secret(String secret) {
      Nulls.refuse("secret", secret);
      if (secret.isBlank()) {
        throw new IllegalArgumentException("The secret is empty. Give a long random text.");
      }
      this.secret = this.secret.with(secret);
      return this;
    }

    /** Returns the options. */
    public GroupOptions build() {
      boolean mayFound = entry == EntryMode.FOUNDER || entry == EntryMode.AUTO;
      if (rendezvous == null || (mayFound && (rank == null || size == null))) {
        String missing = rendezvous == null ? "rendezvous" : rank == null ? "rank" : "size";
        throw new IllegalArgumentException(
            "The %s is not set. Call %s(..), or start from GroupOptions.fromEnvironment().toBuilder()."
                .formatted(missing, missing));
      }
      if (rank != null && size != null && rank >= size && entry != EntryMode.AUTO) {
        throw new IllegalArgumentException(
            "The rank is %d, but a group of size %d has only ranks 0 to %d."
                .formatted(rank, size, size - 1));
      }
      return new GroupOptions(this, rank == null ? -1 : rank, size == null ? 0 : size, rendezvous);
    }

    private static Duration positive(String name, Duration duration) {
      if (!Nulls.refuse(name, duration).isPositive()) {
        throw new IllegalArgumentException(
            "The " + name + " is " + duration + ". Give a positive duration.");
      }
      return duration;
    }
  }
}
