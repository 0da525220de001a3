package io.muster.elastic.rendezvous;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.core.RendezvousException;
import io.muster.transport.BindOptions;
import io.muster.transport.ListenAddress;
import io.muster.transport.PeerAddress;
import io.muster.transport.control.EventLoop;
import io.muster.transport.wire.Secret;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class RefusalTest {
  @TempDir Path folder;

  private static final class Founder implements Rendezvous.Listener {
    final CompletableFuture<Void> arrived = new CompletableFuture<>();
    final CompletableFuture<RendezvousException> failure = new CompletableFuture<>();

    @Override
    public PeerAddress listen(ListenAddress listenAddress) {
      arrived.complete(null);
      return PeerAddress.inMemory(1, System.identityHashCode(this));
    }

    @Override
    public void onFounded(List<PeerAddress> founders) {}

    @Override
    public void onDirectory(List<PeerAddress> members) {}

    @Override
    public void onFailure(RendezvousException cause) {
      failure.complete(cause);
    }
  }

  /** A host that is refused too may withdraw its record before the other has read its refusal. */
  @Test
  void aFounderBelievesARefusalFromAServerWhoseRecordIsGone() throws IOException {
    Path file = folder.resolve("meet");
    Path copy = folder.resolve("copy"); // Goes while the host still has its own.
    Founder first = new Founder();
    Founder second = new Founder();
    CompletableFuture<Void> withdrawn = second.arrived.thenRun(() -> copy.toFile().delete());
    try (EventLoop loop = new EventLoop(Secret.random());
        Rendezvous host =
            new Rendezvous(
                loop, file.toUri(), 0, 2, Registration.Role.FOUNDER, BindOptions.DEFAULT, first);
        Rendezvous other =
            new Rendezvous(
                loop, copy.toUri(), 1, 3, Registration.Role.FOUNDER, BindOptions.DEFAULT, second)) {
      host.start(TimeUnit.SECONDS.toNanos(20));
      first.arrived.join();
      Files.copy(file, copy);
      other.start(TimeUnit.SECONDS.toNanos(20));
      assertThat(List.of(first.failure.join(), second.failure.join()))
          .allSatisfy(
              failure -> assertThat(failure).hasMessageContainingAll("refused", "as 2", "as 3"));
      assertThat(withdrawn).isCompleted();
    }
  }
}
