package io.muster.transport.wire;

/** The other end sent something that the protocol does not allow. Users never see this type. */
public class WireException extends RuntimeException {
  /** Creates an exception whose message can follow a colon. */
  public WireException(String message) {
    super(message);
  }

  /** The other end is Muster, but of a release that this one cannot talk to. */
  public static final class WrongVersion extends WireException {
    WrongVersion(int theirs) {
      super(
          "it speaks wire version %d and this process speaks %d. Run the same Muster release on every rank and in the launcher"
              .formatted(theirs, Wire.VERSION));
    }
  }

  /** The other end is Muster, but only one of the two ends encrypts. */
  public static final class WrongEncryption extends WireException {
    WrongEncryption(boolean encrypts) {
      super(
          (encrypts
                  ? "this process has MUSTER_ENCRYPT=1, and it does not"
                  : "it has MUSTER_ENCRYPT=1, and this process does not")
              + ". Set that for every process, the launcher and `muster status` too, or for none");
    }
  }

  /** The other end is Muster, but could not prove this process's secret. */
  public static final class WrongSecret extends WireException {
    WrongSecret(Secret own) {
      super(
          (own.reveal().isEmpty()
                  ? "it has a secret, and this process has none"
                  : "it does not have this process's secret")
              + ". "
              + own.fix()
              + ", and each job its own port");
    }
  }
}
