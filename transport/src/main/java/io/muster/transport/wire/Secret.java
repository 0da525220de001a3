package io.muster.transport.wire;

import io.muster.core.RendezvousException;
import java.net.InetAddress;
import java.nio.charset.StandardCharsets;
import java.security.SecureRandom;
import java.util.HexFormat;
import java.util.Map;

/** What the processes of a job prove to each other. With no secret, anybody can give the proof. */
public final class Secret {
  public static final String VARIABLE = "MUSTER_SECRET";

  /** Empty for none. */
  private final String text;

  /** Whether the user lets other hosts in without one. */
  private final boolean insecure;

  private Secret(String text, boolean insecure) {
    this.text = text;
    this.insecure = insecure;
  }

  /** Returns what {@code MUSTER_SECRET} and {@code MUSTER_INSECURE} say. */
  public static Secret fromEnvironment() {
    return from(System.getenv());
  }

  /** Returns what the variables say. Space around a secret is no part of it. */
  public static Secret from(Map<String, String> variables) {
    return new Secret(
        variables.getOrDefault(VARIABLE, "").strip(),
        variables.getOrDefault("MUSTER_INSECURE", "").strip().matches("(?i)1|true|yes"));
  }

  /** Returns this with another text. */
  public Secret with(String other) {
    return new Secret(other.strip(), insecure);
  }

  /** Returns a secret that nobody can guess. */
  public static Secret random() {
    byte[] bytes = new byte[24];
    new SecureRandom().nextBytes(bytes);
    return new Secret(HexFormat.of().formatHex(bytes), false);
  }

  /** Returns the text, to be passed on to a rank. It is empty if there is none. */
  public String reveal() {
    return text;
  }

  /** Returns whether a process that has this may listen beyond loopback. */
  public boolean opensToOtherHosts() {
    return insecure || !text.isEmpty();
  }

  /** Throws unless a process that has this may listen on the address, or meet others there. */
  public void checkMayUse(InetAddress address) {
    if (!address.isLoopbackAddress() && !opensToOtherHosts()) {
      throw new RendezvousException(
          "Muster does not listen beyond loopback without a secret, and %s is beyond it. Give every process of the job the same MUSTER_SECRET (`openssl rand -hex 16` makes one), or set MUSTER_INSECURE=1 to let in anyone who can reach it."
              .formatted(address.getHostAddress()));
    }
  }

  /** Returns a signer for one purpose, whose tags are of no use for any other. */
  public Signer signer(String purpose) {
    return new Signer(("muster " + text).getBytes(StandardCharsets.UTF_8)).derive(purpose);
  }

  @Override
  public String toString() {
    return text.isEmpty() ? "no secret" : "a secret";
  }
}
