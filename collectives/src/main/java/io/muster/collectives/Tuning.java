package io.muster.collectives;

import io.muster.core.internal.Sizes;
import io.muster.transport.Frame;
import java.util.Arrays;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/**
 * Every threshold by which the {@link AlgorithmSelector} chooses. All ranks must have the same.
 *
 * <p>Tests and {@code muster bench} override the defaults through the system property {@value
 * #PROPERTY}, with settings such as {@code algorithm=chain,directMaxBytes=128k}.
 *
 * @param algorithm if not null, it runs every collective that it can
 * @param oneShotMaxRanks the largest group for the one-shot all-reduce
 * @param oneShotMaxBytes the largest tensor for the one-shot all-reduce
 * @param smallMaxBytes the most bytes of all inputs together for the small all-gather, unless
 *     {@code smallMaxBytesPerRank} allows more
 * @param smallMaxBytesPerRank the most bytes of the average input for the small all-gather
 * @param directMaxRanks the largest group that reduces a short tensor in one step
 * @param directMaxBytes the most that a rank sends in that step, or twice the most that it sends to
 *     one peer. Beyond that, moving the least data is faster than saving a step.
 * @param directReduceMaxRanks up to this many ranks, a reduce of any size takes one step, since a
 *     second would spare its root little
 * @param directScanMaxRanks up to this many ranks, a scan of any size takes one step
 * @param directMaxHosts on more hosts, reductions and all-gathers go through trees, so that a rank
 *     needs few links. That changes the order of a reduction, and so may change its bits.
 * @param stagingMaxRanks the largest group whose reductions are staged. A rank may take a staging
 *     buffer for each peer.
 * @param stagingMinBytesPerRank a tensor of up to this much for each rank is as quickly copied
 *     through the links as staged
 * @param wideTreeMaxBytes the largest broadcast that takes a wide tree
 * @param chainMinBytesPerRank from this much for each rank, a broadcast takes a chain
 * @param deviceOneStepMaxRanks the largest group that may take one step on a device
 * @param deviceOneStepMaxBytes the most that a rank sends in that step
 * @param overrides the settings that were given, in a canonical form; empty for the defaults
 */
public record Tuning(
    @Nullable AlgorithmId algorithm,
    long oneShotMaxRanks,
    long oneShotMaxBytes,
    long smallMaxBytes,
    long smallMaxBytesPerRank,
    long directMaxRanks,
    long directMaxBytes,
    long directReduceMaxRanks,
    long directScanMaxRanks,
    long directMaxHosts,
    long stagingMaxRanks,
    long stagingMinBytesPerRank,
    long wideTreeMaxBytes,
    long chainMinBytesPerRank,
    long deviceOneStepMaxRanks,
    long deviceOneStepMaxBytes,
    String overrides) {
  public static final String PROPERTY = "muster.internal.tuning";

  /** The tuning of this process. Its overrides are part of every {@link Signature#fingerprint}. */
  public static final Tuning OF_PROCESS = parse(System.getProperty(PROPERTY, ""));

  /**
   * Returns the defaults with these settings applied, or throws {@link IllegalArgumentException}.
   */
  public static Tuning parse(String settings) {
    Map<String, String> given = new TreeMap<>();
    for (String setting : settings.isEmpty() ? new String[0] : settings.split(",", -1)) {
      String[] parts = setting.split("=", 2);
      given.put(parts[0], parts.length < 2 ? "" : parts[1]);
    }
    String overrides = given.isEmpty() ? "" : given.toString();
    Tuning tuning =
        new Tuning(
            given.containsKey("algorithm") ? algorithmNamed(given.remove("algorithm")) : null,
            take(given, "oneShotMaxRanks", 8),
            take(given, "oneShotMaxBytes", 8 << 10),
            take(given, "smallMaxBytes", 8 << 10),
            take(given, "smallMaxBytesPerRank", 2 << 10),
            take(given, "directMaxRanks", 8),
            take(given, "directMaxBytes", 64 << 10),
            take(given, "directReduceMaxRanks", 3),
            take(given, "directScanMaxRanks", 3),
            take(given, "directMaxHosts", 16),
            take(given, "stagingMaxRanks", 8),
            take(given, "stagingMinBytesPerRank", 4 << 10),
            take(given, "wideTreeMaxBytes", Frame.MAX_PAYLOAD_BYTES),
            take(given, "chainMinBytesPerRank", 1 << 20),
            take(given, "deviceOneStepMaxRanks", 8),
            take(given, "deviceOneStepMaxBytes", 1 << 20),
            overrides);
    if (!given.isEmpty()) {
      throw new IllegalArgumentException(
          "Unknown settings %s. These exist: %s".formatted(given.keySet(), tuning));
    }
    return tuning;
  }

  private static long take(Map<String, String> given, String name, long byDefault) {
    return given.containsKey(name) ? Sizes.parse(given.remove(name)) : byDefault;
  }

  private static AlgorithmId algorithmNamed(String name) {
    for (AlgorithmId algorithm : AlgorithmId.values()) {
      if (algorithm.name().equalsIgnoreCase(name)) {
        return algorithm;
      }
    }
    String all = Arrays.toString(AlgorithmId.values()).toLowerCase(Locale.ROOT);
    throw new IllegalArgumentException("Unknown algorithm \"" + name + "\". Give one of " + all);
  }
}
