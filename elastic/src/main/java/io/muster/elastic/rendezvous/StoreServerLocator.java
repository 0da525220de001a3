package io.muster.elastic.rendezvous;

import static java.util.Objects.requireNonNull;

import io.muster.core.internal.Log;
import io.muster.elastic.rendezvous.ServerRecord.Contents;
import io.muster.spi.RendezvousStore;
import io.muster.transport.BindOptions;
import io.muster.transport.ListenAddress;
import io.muster.transport.control.Connection;
import io.muster.transport.control.EventLoop;
import io.muster.transport.wire.Signer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * Finds the server through a {@link RendezvousStore}. Whichever rank comes first runs the server,
 * and publishes a {@link ServerRecord} in the store. Any rank but a joiner replaces a server that
 * does not answer, so the rendezvous outlives every host.
 */
final class StoreServerLocator implements ServerLocator {
  private final EventLoop loop;
  private final RendezvousStore store;
  private final BindOptions binding;
  private final Signer signer;

  /** Where this process listens. It is null until the store has first been reached. */
  private @Nullable ListenAddress listenAddress;

  /** The server, if this process runs one. */
  private @Nullable RendezvousServer server;

  /** The record that {@link #locate} last found. */
  private @Nullable ServerRecord located;

  /** A record whose server did not answer, and which may therefore be replaced. */
  private @Nullable ServerRecord stale;

  /** Why {@link #locate} last failed to reach the store, or null if it did reach it. */
  private @Nullable IOException storeFailure;

  /** Whether the store holds records that were signed with another secret. */
  private boolean sawOthers;

  StoreServerLocator(EventLoop loop, RendezvousStore store, BindOptions binding) {
    this.loop = loop;
    this.store = store;
    this.binding = binding;
    signer = loop.secret().signer("notice"); // The word is part of the stored format.
  }

  @Override
  public Location locate(Registration.Role role) {
    try {
      String text = read();
      ListenAddress here = listenAddress != null ? listenAddress : findListenAddress();
      listenAddress = here;
      Contents contents = Contents.parse(text, signer);
      if (role != Registration.Role.JOINER
          && role != Registration.Role.REPLACEMENT
          && (contents.own() == null || contents.own().equals(stale))) {
        stale = null; // If no server can be started here, the old one gets another try.
        contents = publish(text, contents, here.ip());
      }
      storeFailure = null;
      sawOthers = !contents.others().isEmpty();
      located = contents.own();
      if (located != null) {
        InetSocketAddress address = here.locate(located.address(), located.port());
        return new Location(List.of(address), located.serverId());
      }
    } catch (IOException e) {
      storeFailure = e;
    }
    return Location.NOWHERE;
  }

  private ListenAddress findListenAddress() throws IOException {
    InetAddress local = store.localAddress();
    check(local != null && !local.isAnyLocalAddress(), "the local address " + local);
    // Only torchrun's store goes by a host name that Muster resolves, which may call for listening
    // on every interface.
    ListenAddress here =
        binding.listenAddress(
            store instanceof TorchRendezvousStore torch
                ? torch.listenAddress()
                : new ListenAddress(local, local));
    loop.secret().checkMayUse(here.ip());
    return here;
  }

  /**
   * Offers a server in this process, and returns what the store holds then. Another rank may have
   * been quicker.
   */
  private Contents publish(String text, Contents before, InetAddress address) throws IOException {
    boolean isNew = server == null;
    RendezvousServer offered = server != null ? server : startServer(address);
    server = offered;
    ServerRecord record = new ServerRecord(address, offered.port(), offered.id());
    Contents after = Contents.parse(compareAndSet(text, before.with(record, signer)), signer);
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

  private String read() throws IOException {
    return compareAndSet("", "");
  }

  private String compareAndSet(String expected, String next) throws IOException {
    String text = store.compareAndSet(expected, next);
    check(text != null, "null for its text. A missing entry is the empty text");
    check(text.length() <= RendezvousStore.MAX_BYTES, "a text longer than MAX_BYTES");
    return text;
  }

  /** A store may be anybody's code, so its answers are held against its contract. */
  private void check(boolean valid, String answer) {
    if (!valid) {
      throw new IllegalStateException(store.getClass().getName() + " returned " + answer);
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
      return !Objects.equals(Contents.parse(read(), signer).own(), located);
    } catch (IOException unknown) {
      return false;
    }
  }

  @Override
  public String adviceWhenAbsent() {
    if (storeFailure != null) {
      return "Check its address.";
    }
    return located == null
        ? "Its store does not keep what is written to it."
        : "The process that it names does not answer.";
  }

  @Override
  public String diagnosis() {
    if (storeFailure != null) {
      return " It cannot be reached (" + storeFailure.getMessage() + ").";
    }
    if (sawOthers) {
      return " It holds a server record that was signed with another secret: if that job is this"
          + " one, give every process the same MUSTER_SECRET.";
    }
    return stale != null && stale.address().isLoopbackAddress()
        ? " If the ranks are on several hosts, set MUSTER_BIND_ADDRESS on each."
        : "";
  }

  /**
   * Stops this process's server, withdraws its record unless that has been replaced, and closes the
   * store.
   */
  @Override
  public void close() {
    try (store) {
      if (server != null) {
        server.close();
        String text = read();
        Contents contents = Contents.parse(text, signer);
        if (contents.own() != null && contents.own().serverId() == server.id()) {
          var _ = compareAndSet(text, contents.with(null, signer));
        }
      }
    } catch (Throwable e) { // Nothing that a store throws may keep a group from closing.
      Log.debug("Could not withdraw the server record.", e);
    }
  }
}
