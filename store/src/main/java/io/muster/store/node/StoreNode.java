package io.muster.store.node;

import io.muster.core.MusterException;
import io.muster.core.internal.Sizes;
import io.muster.core.memory.PrivateRegion;
import io.muster.core.pool.Region;
import io.muster.store.client.NodeLinks;
import io.muster.store.client.PeriodicTask;
import io.muster.store.data.NodeLink;
import io.muster.store.index.HazelcastSession;
import io.muster.store.index.Index;
import io.muster.store.index.NodeInfo;
import io.muster.store.index.ReplicaRef;
import io.muster.transport.BindOptions;
import io.muster.transport.control.EventLoop;
import io.muster.transport.host.ShmDirectory;
import java.io.IOException;
import java.lang.System.Logger.Level;
import java.net.InetAddress;
import java.security.SecureRandom;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;

/**
 * The node that this process runs: its pool, its data port, its record in the index and its
 * background tasks.
 */
public final class StoreNode implements AutoCloseable {
  /** The pause between runs of the coordinator's tasks. The other tasks run half as often. */
  private static final Duration PERIOD = Duration.ofMillis(500);

  private final HazelcastSession hazelcast;
  private final Index index;
  private final long host;
  private final String folder;
  private final Region region;
  private final BlockTable blocks;
  private final long capacity;
  private final DataServer server;
  private final List<PeriodicTask> tasks = new ArrayList<>();

  /** The links of the {@link NodeMonitor}, which have a shorter timeout than the client's. */
  private final NodeLinks probeLinks;

  /** This process's name in Hazelcast's cluster when the node's id was drawn. */
  private volatile String member;

  /**
   * Starts a node with a pool of this many bytes. A Hazelcast member also starts the coordinator's
   * tasks, which are idle until it is the oldest member.
   */
  public StoreNode(
      HazelcastSession hazelcast,
      NodeLinks nodes,
      Index index,
      EventLoop loop,
      BindOptions bind,
      long host,
      long bytes) {
    this.hazelcast = hazelcast;
    this.index = index;
    this.host = host;
    capacity = bytes & -ReplicaRef.HEADER_BYTES;
    String name = ShmDirectory.folderName(new SecureRandom().nextLong());
    region = newRegion(name, capacity);
    folder = region instanceof SharedRegion ? name : "";
    blocks = new BlockTable(region);
    member = hazelcast.memberName();
    Evictor evictor = new Evictor(blocks, index);
    try {
      InetAddress address = bind.address() != null ? bind.address() : index.localAddress();
      server =
          new DataServer(
              loop, address, bind.ports(), data -> new RequestHandler(blocks, evictor, data));
    } catch (IOException | RuntimeException e) {
      region.close();
      throw new MusterException(
          "Cannot open a data port to contribute memory: " + e.getMessage(), e);
    }
    probeLinks =
        new NodeLinks(index, info -> new NodeLink(info, loop, NodeMonitor.PROBE_TIMEOUT, false));
    // A node that was unregistered while it was paused returns by registering again. Its old copies
    // have left the index by then, and are swept.
    tasks.add(new PeriodicTask("registration", PERIOD.multipliedBy(2), this::register));
    tasks.add(
        new PeriodicTask("sweeper", PERIOD.multipliedBy(2), new OrphanSweeper(blocks, index)));
    if (!hazelcast.memberName().isEmpty()) {
      tasks.add(new PeriodicTask("monitor", PERIOD, new NodeMonitor(hazelcast, index, probeLinks)));
      tasks.add(new PeriodicTask("repair", PERIOD, new ReplicaRepair(hazelcast, index, nodes)));
    }
  }

  private static Region newRegion(String folder, long bytes) {
    ShmDirectory.sweep();
    String problem = "it has " + Sizes.format(ShmDirectory.freeBytes()) + " free";
    try {
      if (ShmDirectory.freeBytes() >= bytes) {
        return new SharedRegion(folder, bytes);
      }
    } catch (IOException e) {
      problem = e.toString();
    }
    Region region = new PrivateRegion(bytes, ReplicaRef.HEADER_BYTES);
    System.getLogger("io.muster")
        .log(
            Level.WARNING,
            "The store's %s do not fit in /dev/shm (%s), so clients on this host use TCP. Enlarge /dev/shm, or contribute less."
                .formatted(Sizes.format(bytes), problem));
    return region;
  }

  private NodeInfo info() {
    return new NodeInfo(blocks.node(), server.address(), host, folder, capacity, member);
  }

  /** Lists this node in the index. */
  public void register() {
    // Hazelcast renames a member that returns from a network partition. While it was cut off, it
    // saw only part of the index and may have swept live copies, so it must return as a new node.
    if (!member.equals(hazelcast.memberName())) {
      blocks.changeNodeId();
      member = hazelcast.memberName();
    }
    index.register(info());
  }

  /** Stops the node, and closes the index, so that unregistering is tried only once. */
  @Override
  public void close() {
    tasks.forEach(PeriodicTask::stop);
    index.close();
    tasks.getFirst().close();
    try {
      index.unregister(info());
    } catch (IllegalStateException away) {
      // The coordinator will find that this node has gone.
    }
    probeLinks.close();
    server.close();
    region.close();
  }

  /**
   * Waits for the background tasks. Call it after closing the index and the links, on which they
   * may be blocked.
   */
  public void awaitClosed() {
    tasks.forEach(PeriodicTask::close);
  }
}
