package io.muster.elastic.rendezvous;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import io.muster.core.RendezvousException;
import io.muster.spi.RendezvousStore;
import io.muster.spi.RendezvousStoreProvider;
import io.muster.transport.BindOptions;
import io.muster.transport.ListenAddress;
import io.muster.transport.PeerAddress;
import io.muster.transport.control.EventLoop;
import io.muster.transport.wire.Secret;
import java.io.IOException;
import java.net.InetAddress;
import java.net.URI;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** What a user is told when a provider is missing, doubled or faulty. */
class StoreProviderTest {
  @TempDir Path folder;

  /** Serves {@code faulty:NAME}, where the name picks the fault. */
  public static class Faulty implements RendezvousStoreProvider {
    @Override
    public String scheme() {
      return "Faulty";
    }

    @Override
    public RendezvousStore open(URI uri) {
      String fault = uri.getSchemeSpecificPart();
      return switch (fault) {
        case "badUri" -> throw new IllegalArgumentException("Name a key.");
        case "openThrows" -> throw new IllegalStateException("no licence");
        case "openLacksAClass" -> throw new NoClassDefFoundError("org/example/Client");
        case "openReturnsNull" -> null;
        default -> new FaultyStore(fault);
      };
    }
  }

  /** Serves the same scheme as {@link Faulty}. */
  public static class Twin extends Faulty {}

  /** Cannot even say which scheme it serves. */
  public static class Nameless extends Faulty {
    @Override
    public String scheme() {
      throw new UnsupportedOperationException("no scheme yet");
    }
  }

  private static final class FaultyStore implements RendezvousStore {
    private final String fault;
    private String text = "";
    private int calls;

    FaultyStore(String fault) {
      this.fault = fault;
    }

    @Override
    public String compareAndSet(String expected, String next) throws IOException {
      if (fault.equals("downAtFirst") && ++calls <= 3) {
        throw new IOException("starting");
      }
      text = text.equals(expected) ? next : text;
      return switch (fault) {
        case "down" -> throw new IOException("no leader");
        case "throws" -> throw new IllegalStateException("a bug");
        case "lacksAClass" -> throw new NoClassDefFoundError("org/example/Client");
        case "refuses" -> throw new RendezvousException("Log in first.");
        case "returnsNull" -> null;
        case "returnsTooMuch" -> "x".repeat(MAX_BYTES + 1);
        case "returnsJunk" -> "junk; \0";
        default -> text;
      };
    }

    @Override
    public InetAddress localAddress() {
      return switch (fault) {
        case "noAddress" -> null;
        case "wildcard" -> InetAddress.ofLiteral("0.0.0.0");
        default -> InetAddress.getLoopbackAddress();
      };
    }

    @Override
    public void close() {
      if (fault.equals("closeThrows")) {
        throw new IllegalStateException("stuck");
      }
    }
  }

  /** Runs an action with a context class loader that lists these providers. */
  private void withProviders(List<String> names, Runnable action) throws IOException {
    Path services = Files.createDirectories(folder.resolve("META-INF/services"));
    Files.write(
        services.resolve(RendezvousStoreProvider.class.getName()),
        names.stream().map(name -> getClass().getName() + "$" + name).toList());
    ClassLoader before = Thread.currentThread().getContextClassLoader();
    try (URLClassLoader loader = new URLClassLoader(new URL[] {folder.toUri().toURL()}, before)) {
      Thread.currentThread().setContextClassLoader(loader);
      action.run();
    } finally {
      Thread.currentThread().setContextClassLoader(before);
    }
  }

  /** Founds a group of one rank. Returns "founded", or the message of the failure. */
  private static String found(String uri, long timeoutMs) {
    CompletableFuture<String> result = new CompletableFuture<>();
    Rendezvous.Listener listener =
        new Rendezvous.Listener() {
          @Override
          public PeerAddress listen(ListenAddress listenAddress) {
            return PeerAddress.inMemory(1, 1);
          }

          @Override
          public void onFounded(List<PeerAddress> founders) {
            result.complete("founded");
          }

          @Override
          public void onDirectory(List<PeerAddress> members) {}

          @Override
          public void onFailure(RendezvousException failure) {
            result.complete(failure.getMessage());
          }
        };
    try (EventLoop loop = new EventLoop(Secret.random());
        Rendezvous rendezvous =
            new Rendezvous(
                loop,
                URI.create(uri),
                0,
                1,
                Registration.Role.FOUNDER,
                BindOptions.DEFAULT,
                listener)) {
      rendezvous.start(TimeUnit.MILLISECONDS.toNanos(timeoutMs));
      return result.orTimeout(1, TimeUnit.MINUTES).join();
    }
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          Faulty      | other://key            | Any other scheme needs the jar of its RendezvousStoreProvider
          Faulty      | no-scheme              | is none of tcp://host:port
          Faulty Twin | faulty:none            | several providers: [io.muster.elastic.rendezvous.StoreProviderTest$Faulty, io.muster.elastic.rendezvous.StoreProviderTest$Twin]
          Missing     | faulty:none            | StoreProviderTest$Missing not found
          Nameless    | faulty:none            | Provider failed (java.lang.UnsupportedOperationException: no scheme yet)
          Faulty      | faulty:badUri          | Name a key.
          Faulty      | faulty:openThrows      | faulty:openThrows: a RendezvousStoreProvider failed (java.lang.IllegalStateException: no licence)
          Faulty      | faulty:openLacksAClass | NoClassDefFoundError: org/example/Client
          Faulty      | faulty:openReturnsNull | open(uri) returned null
          Faulty      | faulty:closeThrows     | Provider failed (java.lang.IllegalStateException: stuck)
          """)
  void aUriWithoutOneWorkingProviderIsRefused(String providers, URI uri, String message)
      throws IOException {
    withProviders(
        List.of(providers.split(" ", -1)),
        () ->
            assertThatIllegalArgumentException()
                .isThrownBy(() -> RendezvousSchemes.check(uri))
                .withMessageContaining(message));
  }

  @Test
  void aBrokenProviderDoesNotAffectTheBuiltInSchemes() throws IOException {
    URI uri = URI.create("tcp://127.0.0.1:1");
    withProviders(
        List.of("Missing"), () -> assertThat(RendezvousSchemes.check(uri)).isEqualTo(uri));
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          FAULTY:none           | founded
          faulty:downAtFirst    | founded
          faulty:closeThrows    | founded
          faulty:refuses        | Log in first.
          faulty:throws         | Cannot use the rendezvous faulty:throws: java.lang.IllegalStateException: a bug.
          faulty:lacksAClass    | NoClassDefFoundError: org/example/Client.
          faulty:returnsNull    | FaultyStore returned null for its text. A missing entry is the empty text.
          faulty:returnsTooMuch | FaultyStore returned a text longer than MAX_BYTES.
          faulty:noAddress      | FaultyStore returned the local address null.
          faulty:wildcard       | FaultyStore returned the local address /0.0.0.0.
          """)
  void aStoreIsRetriedWhileItIsDownAndAnyOtherFaultIsNamedAtOnce(String uri, String ending)
      throws IOException {
    withProviders(List.of("Faulty"), () -> assertThat(found(uri, 30_000)).endsWith(ending));
  }

  @ParameterizedTest
  @CsvSource({
    "faulty:down, It cannot be reached (no leader).",
    "faulty:returnsJunk, Its store does not keep what is written to it."
  })
  void aTimeoutSaysWhatIsWrongWithTheStore(String uri, String ending) throws IOException {
    withProviders(
        List.of("Faulty"), () -> assertThat(found(uri, 50)).contains("timed out").endsWith(ending));
  }
}
