package io.muster.transport.wire;

import io.muster.core.RendezvousException;
import io.muster.core.internal.Flags;
import java.net.InetAddress;
import java.nio.charset.StandardCharsets;
import java.security.SecureRandom;
import java.util.HexFormat;
import java.util.Locale;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** What the processes of a job prove to each other. With no secret, anybody can give the proof. */
public final class Secret {
  public static final String VARIABLE = "MUSTER_SECRET";

  /** Who shares a secret. A store outlives jobs, whose launchers make up their own. */
  public enum Realm {
    JOB(VARIABLE),
    STORE("MUSTER_STORE_SECRET");

    private final String variable;

    Realm(String variable) {
      this.variable = variable;
    }
  }

  private final Realm realm;

  /** The secret itself, which is empty if there is none. */
  private final String text;

  /** Whether the user lets other hosts in without a secret. */
  private final boolean insecure;

  /** Whether connections use TLS. */
  private final boolean encrypts;

  private @Nullable TlsIdentity tlsIdentity;

  private Secret(Realm realm, String text, boolean insecure, boolean encrypts) {
    this.encrypts = encrypts;
    this.realm = realm;
    this.text = text;
    this.insecure = insecure;
  }

  /** Returns what {@code MUSTER_SECRET}, {@code MUSTER_INSECURE} and {@code MUSTER_ENCRYPT} say. */
  public static Secret fromEnvironment() {
    return from(System.getenv());
  }

  /** Returns what the variables say for a job. */
  public static Secret from(Map<String, String> variables) {
    return from(Realm.JOB, variables);
  }

  /** Returns what the variables say for a realm. Space around a secret is no part of it. */
  public static Secret from(Realm realm, Map<String, String> variables) {
    variables.forEach(Secret::refuseMisspelling);
    String encrypt = variables.getOrDefault("MUSTER_ENCRYPT", "").strip();
    return new Secret(
        realm,
        variables.getOrDefault(realm.variable, "").strip(),
        Flags.isOn(variables.getOrDefault("MUSTER_INSECURE", "")),
        Flags.parse(encrypt, "Cannot use MUSTER_ENCRYPT=" + encrypt + ". Give 1 or 0."));
  }

  /** An unknown variable is ignored, but this one would leave the data readable. */
  private static void refuseMisspelling(String name, String value) {
    if (name.startsWith("MUSTER_ENC") && !name.equals("MUSTER_ENCRYPT") && Flags.isOn(value)) {
      throw new IllegalArgumentException(
          "There is no variable " + name + ". Set MUSTER_ENCRYPT=1 instead.");
    }
  }

  /** Returns this with another text. */
  public Secret with(String other) {
    return new Secret(realm, other.strip(), insecure, encrypts);
  }

  /** Returns a secret that nobody can guess. */
  public static Secret random() {
    byte[] bytes = new byte[24];
    new SecureRandom().nextBytes(bytes);
    return new Secret(Realm.JOB, HexFormat.of().formatHex(bytes), false, false);
  }

  /** Returns the text, to be passed on to a rank. It is empty if there is none. */
  public String reveal() {
    return text;
  }

  /** Returns whether a process that has this may listen beyond loopback. */
  public boolean opensToOtherHosts() {
    return (insecure && !encrypts) || !text.isEmpty();
  }

  /** Throws unless a process that has this may listen on the address, or meet others there. */
  public void checkMayUse(InetAddress address) {
    if (!address.isLoopbackAddress() && !opensToOtherHosts()) {
      throw new RendezvousException(
          "Muster does not listen beyond loopback without a secret, and %s is beyond it. %s (`openssl rand -hex 16` makes one), %s."
              .formatted(
                  address.getHostAddress(),
                  fix(),
                  encrypts
                      ? "without which MUSTER_ENCRYPT protects nothing"
                      : "or set MUSTER_INSECURE=1 to let in anyone who can reach it"));
    }
  }

  public boolean encrypts() {
    return encrypts;
  }

  synchronized TlsIdentity tlsIdentity() {
    if (tlsIdentity == null) {
      tlsIdentity = new TlsIdentity(signer("TLS").key("Ed25519"));
    }
    return tlsIdentity;
  }

  /** Returns what the user must do for two processes to have the same secret. */
  String fix() {
    return "Give every process of the "
        + realm.name().toLowerCase(Locale.ROOT)
        + " the same "
        + realm.variable;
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
