package io.muster.launcher;

import static java.util.Objects.requireNonNull;

import io.muster.core.RendezvousException;
import io.muster.elastic.rendezvous.RendezvousSchemes;
import io.muster.spawn.LaunchSpec;
import io.muster.spawn.LocalRendezvous;
import io.muster.transport.wire.Secret;
import java.io.Closeable;
import java.io.IOException;
import java.net.URI;
import org.jspecify.annotations.Nullable;

/** This launcher's part in a job's rendezvous: the secret, and perhaps the server. */
final class JobRendezvous implements Closeable {
  final Secret secret;
  final URI uri;

  /** The rendezvous server, if this process runs it. */
  final @Nullable LocalRendezvous hosted;

  /** Deletes this launcher's file in {@link SecretFiles}, if it wrote one. */
  private final @Nullable Closeable secretFile;

  /** Prepares for ranks to meet where the user said, or else at a private address. */
  JobRendezvous(@Nullable URI named, LaunchSpec.Slots slots) throws IOException {
    Secret given =
        slots.size() == 0 ? SecretFiles.await(requireNonNull(named)) : Secret.fromEnvironment();
    // Only a job that is wholly on this host can be handed a secret that the user does not know.
    boolean makesSecret =
        !given.opensToOtherHosts()
            && slots.count() == slots.size()
            && (named == null || SecretFiles.isLocal(named));
    secret = makesSecret ? given.with(Secret.random().reveal()) : given;
    // A joiner's launcher publishes the secret that it found too, because the job may outlive the
    // first launcher.
    boolean publishes = !secret.reveal().equals(Secret.fromEnvironment().reveal());
    if (named == null) {
      hosted = new LocalRendezvous(secret);
      uri = hosted.uri();
      secretFile = publishes ? publish(uri, secret) : null;
    } else {
      uri = named;
      // Publish before starting the server, so that whoever finds the server finds the secret.
      secretFile = publishes ? publish(uri, secret) : null;
      boolean hosts =
          slots.size() > 0 && slots.first() == 0 && RendezvousSchemes.schemeOf(named).equals("tcp");
      hosted = hosts ? host(named, secret) : null;
    }
  }

  /**
   * After a restart, a survivor on this host may have taken the port over. Automatic joiners then
   * find the job there.
   */
  private static @Nullable LocalRendezvous host(URI uri, Secret secret) {
    try {
      return new LocalRendezvous(uri, secret);
    } catch (RendezvousException taken) {
      if (LaunchSpec.isJoiningAuto(System.getenv())) {
        return null;
      }
      throw taken;
    }
  }

  private static @Nullable Closeable publish(URI uri, Secret secret) {
    try {
      return SecretFiles.publish(uri, secret);
    } catch (IOException e) {
      System.err.println("muster: `status` and `run --join` will not get into this job: " + e);
      return null;
    }
  }

  @Override
  public void close() throws IOException {
    if (hosted != null) {
      hosted.close();
    }
    if (secretFile != null) {
      secretFile.close();
    }
  }
}
