package io.muster.store.node;

import io.muster.core.MusterException;
import io.muster.core.internal.Sizes;
import io.muster.core.memory.PrivateRegion;
import io.muster.core.pool.Region;
import io.muster.store.client.Nodes;
import io.muster.store.client.PeriodicTask;
import io.muster.store.data.NodeLink;
import io.muster.store.index.HazelcastSession;
import io.muster.store.index.Index;
import io.muster.store.index.NodeInfo;
import io.muster.store.index.ReplicaRef;
import io.muster.transport.BindOptions;
import io.muster.transport.control.EventLoop;
import io.muster.transport.link.SharedMemory;
import java.io.IOException;
import java.lang.System.Logger.Level;
import java.net.InetAddress;
import java.security.SecureRandom;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;

/**
 * This process's pool in the store: its memory, its data port, and its entry in the list of nodes.
 */
public final class StoreNode implements AutoCloseable {
  private static final Duration ROUND = Duration.ofMillis(500);

  private final HazelcastSession grid;
  private final Index index;
  private final long host;
  private final String folder;
  private final Region region;
  private final BlockTable shelf;
  private final long capacity;
  private final DataServer server;
  private final List<PeriodicTask> chores = new ArrayList<>();
  private final Nodes pinged;
  private volatile String member;

  /**
   * Starts to lend this many bytes. If the process is a member, it also takes its turn as the
   * oldest.
   */
  public StoreNode(
      HazelcastSession grid,
      Nodes nodes,
      Index index,
      EventLoop loop,
      BindOptions binding,
      long host,
      long bytes) {
    this.grid = grid;
    this.index = index;
    this.host = host;
    capacity = bytes & -ReplicaRef.HEADER_BYTES;
    String name = SharedMemory.folderName(new SecureRandom().nextLong());
    region = newRegion(name, capacity);
    folder = region instanceof SharedRegion ? name : "";
    shelf = new BlockTable(region);
    member = grid.memberName();
    Evictor evictor = new Evictor(shelf, index);
    try {
      InetAddress address = binding.address() != null ? binding.address() : index.localAddress();
      server =
          new DataServer(
              loop, address, binding.ports(), pipe -> new RequestHandler(shelf, evictor, pipe));
    } catch (IOException | RuntimeException e) {
      region.close();
      throw new MusterException("Cannot open a data port to lend memory: " + e.getMessage(), e);
    }
    pinged = new Nodes(index, card -> new NodeLink(card, loop, NodeMonitor.PATIENCE, false));
    // One that was struck off while it was paused comes back so, and its old copies are swept.
    chores.add(new PeriodicTask("presence", ROUND.multipliedBy(2), this::register));
    chores.add(new PeriodicTask("sweeper", ROUND.multipliedBy(2), new OrphanSweeper(shelf, index)));
    if (!grid.memberName().isEmpty()) {
      chores.add(new PeriodicTask("warden", ROUND, new NodeMonitor(grid, index, pinged)));
      chores.add(new PeriodicTask("mender", ROUND, new ReplicaRepair(grid, index, nodes)));
    }
  }

  private static Region newRegion(String folder, long bytes) {
    SharedMemory.sweep();
    String problem = "it has " + Sizes.format(SharedMemory.freeBytes()) + " free";
    try {
      if (SharedMemory.freeBytes() >= bytes) {
        return new SharedRegion(folder, bytes);
      }
    } catch (IOException e) {
      problem = e.toString();
    }
    Region region = new PrivateRegion(bytes, ReplicaRef.HEADER_BYTES);
    System.getLogger("io.muster")
        .log(
            Level.WARNING,
            "The store's %s do not fit in /dev/shm (%s), so clients on this host use TCP. Enlarge /dev/shm, or lend less."
                .formatted(Sizes.format(bytes), problem));
    return region;
  }

  private NodeInfo card() {
    return new NodeInfo(shelf.node(), server.address(), host, folder, capacity, member);
  }

  /** Lists this node in the index. */
  public void register() {
    // A member is renamed when it returns from a split, in which it swept by an index with holes.
    if (!member.equals(grid.memberName())) {
      shelf.rename();
      member = grid.memberName();
    }
    index.register(card());
  }

  /**
   * Takes this node off the list, at the first attempt or not at all. The index is closed after it.
   */
  @Override
  public void close() {
    chores.forEach(PeriodicTask::stop);
    index.close();
    chores.getFirst().close();
    try {
      index.unregister(card());
    } catch (IllegalStateException away) {
      // The oldest node will find this one gone.
    }
    pinged.close();
    server.close();
    region.close();
  }

  /** Waits for the threads, which may be stuck until the index and the links have been closed. */
  public void awaitClosed() {
    chores.forEach(PeriodicTask::close);
  }
}
