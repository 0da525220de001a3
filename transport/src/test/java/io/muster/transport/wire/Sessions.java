package io.muster.transport.wire;

/** Keys for tests in other packages. */
public final class Sessions {
  private Sessions() {}

  public static SessionKeys of(String name, boolean dialled) {
    return new SessionKeys(
        new Signer(name.getBytes(java.nio.charset.StandardCharsets.UTF_8)), dialled);
  }
}
