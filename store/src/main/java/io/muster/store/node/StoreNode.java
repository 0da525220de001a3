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
  private final NodeLinks probeLinks;
  private volatile String member;

  /**
   * Starts to contribute this many bytes. If the process is a member, it also takes its turn as the
   * oldest.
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
    String name = SharedMemory.folderName(new SecureRandom().nextLong());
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
    // One that was struck off while it was paused comes back so, and its old copies are swept.
    tasks.add(new PeriodicTask("registration", PERIOD.multipliedBy(2), this::register));
    tasks.add(
        new PeriodicTask("sweeper", PERIOD.multipliedBy(2), new OrphanSweeper(blocks, index)));
    if (!hazelcast.memberName().isEmpty()) {
      tasks.add(new PeriodicTask("monitor", PERIOD, new NodeMonitor(hazelcast, index, probeLinks)));
      tasks.add(new PeriodicTask("repair", PERIOD, new ReplicaRepair(hazelcast, index, nodes)));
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
            "The store's %s do not fit in /dev/shm (%s), so clients on this host use TCP. Enlarge /dev/shm, or contribute less."
                .formatted(Sizes.format(bytes), problem));
    return region;
  }

  private NodeInfo info() {
    return new NodeInfo(blocks.node(), server.address(), host, folder, capacity, member);
  }

  /** Lists this node in the index. */
  public void register() {
    // A member is renamed when it returns from a split, in which it swept by an index with holes.
    if (!member.equals(hazelcast.memberName())) {
      blocks.changeNodeId();
      member = hazelcast.memberName();
    }
    index.register(info());
  }

  /**
   * Takes this node off the list, at the first attempt or not at all. The index is closed after it.
   */
  @Override
  public void close() {
    tasks.forEach(PeriodicTask::stop);
    index.close();
    tasks.getFirst().close();
    try {
      index.unregister(info());
    } catch (IllegalStateException away) {
      // The oldest node will find this one gone.
    }
    probeLinks.close();
    server.close();
    region.close();
  }

  /** Waits for the threads, which may be stuck until the index and the links have been closed. */
  public void awaitClosed() {
    tasks.forEach(PeriodicTask::close);
  }
}
