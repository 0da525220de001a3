package io.muster.elastic.rendezvous;

import static java.util.Objects.requireNonNull;

import io.muster.core.RendezvousException;
import io.muster.transport.BindOptions;
import io.muster.transport.ListenAddress;
import io.muster.transport.control.Connection;
import io.muster.transport.control.EventLoop;
import io.muster.transport.wire.Signer;
import java.io.IOException;
import java.lang.System.Logger.Level;
import java.net.InetAddress;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * A server that is found through a {@link RendezvousStore}. Whichever rank comes first runs it, and
 * posts a {@link ServerRecord}. Any rank but a joiner replaces a server that does not answer, so
 * the rendezvous outlives every host.
 */
final class StoreServerLocator implements ServerLocator {
  private final EventLoop loop;
  private final RendezvousStore store;
  private final BindOptions binding;
  private final Signer signer;
  private @Nullable ListenAddress listenAddress;
  private @Nullable RendezvousServer server;
  private @Nullable ServerRecord own;
  private @Nullable ServerRecord located;
  private @Nullable ServerRecord stale;
  private @Nullable IOException storeFailure;
  private boolean sawOthers;

  StoreServerLocator(EventLoop loop, RendezvousStore store, BindOptions binding) {
    this.loop = loop;
    this.store = store;
    this.binding = binding;
    signer = loop.secret().signer("notice");
  }

  @Override
  public Location locate(Registration.Role role) {
    try {
      String text = store.read();
      ListenAddress here =
          listenAddress != null ? listenAddress : binding.listenAddress(store.listenAddress());
      loop.secret().checkMayUse(here.ip());
      listenAddress = here;
      ServerRecord.Contents contents = ServerRecord.Contents.parse(text, signer);
      if (role != Registration.Role.JOINER
          && (contents.own() == null || contents.own().equals(stale))) {
        stale = null; // If no server can be started here, the old one gets another try.
        contents = publish(text, contents, here);
      }
      storeFailure = null;
      sawOthers = !contents.others().isEmpty();
      located = contents.own();
      return located == null
          ? Location.NOWHERE
          : new Location(
              List.of(here.locate(located.address(), located.port())), located.serverId());
    } catch (IOException e) {
      storeFailure = e;
      return Location.NOWHERE;
    }
  }

  /** Offers a server here, and returns the board as it is then. Another rank may be quicker. */
  private ServerRecord.Contents publish(
      String text, ServerRecord.Contents contents, ListenAddress here) throws IOException {
    boolean isNew = server == null;
    RendezvousServer offered = server != null ? server : startServer(here.ip());
    server = offered;
    ServerRecord record = new ServerRecord(here.ip(), offered.port(), offered.id());
    own = record;
    ServerRecord.Contents after =
        ServerRecord.Contents.parse(
            store.compareAndSet(text, contents.with(record, signer)), signer);
    if (isNew && !record.equals(after.own())) {
      offered.close();
      server = null;
    }
    return after;
  }

  private RendezvousServer startServer(InetAddress address) {
    try {
      return RendezvousServer.start(loop, List.of(address), binding.ports());
    } catch (IOException e) {
      throw Rendezvous.cannotListen(address, e);
    }
  }

  @Override
  public ListenAddress listenAddress(Connection server) {
    return requireNonNull(listenAddress);
  }

  @Override
  public void onAbsent(boolean occupied) {
    stale = located;
  }

  @Override
  public boolean isFixed() {
    return false;
  }

  @Override
  public boolean hasMoved() {
    try {
      return !Objects.equals(ServerRecord.Contents.parse(store.read(), signer).own(), located);
    } catch (IOException unknown) {
      return false;
    }
  }

  @Override
  public String adviceWhenAbsent() {
    return storeFailure != null
        ? "Check its address."
        : "The process that it names does not answer.";
  }

  @Override
  public String diagnosis() {
    if (storeFailure != null) {
      return " It cannot be reached (" + storeFailure.getMessage() + ").";
    }
    if (sawOthers) {
      return " It holds a server record that was signed with another secret: if that job is this one, give every process the same MUSTER_SECRET.";
    }
    return stale != null && stale.address().isLoopbackAddress()
        ? " If the ranks are on several hosts, set MUSTER_BIND_ADDRESS on each."
        : "";
  }

  @Override
  public void close() {
    try (store) {
      if (server != null) {
        server.close();
        withdraw();
      }
    } catch (IOException | RendezvousException e) {
      System.getLogger("io.muster")
          .log(Level.DEBUG, "Could not withdraw the rendezvous's server record.", e);
    }
  }

  private void withdraw() throws IOException {
    String text = store.read();
    ServerRecord.Contents contents = ServerRecord.Contents.parse(text, signer);
    if (Objects.equals(contents.own(), own)) {
      store.compareAndSet(text, contents.with(null, signer));
    }
  }
}
