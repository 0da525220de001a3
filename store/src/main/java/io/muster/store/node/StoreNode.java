package io.muster.store.node;

import io.muster.core.MusterException;
import io.muster.core.OperationTimeoutException;
import io.muster.core.internal.Log;
import io.muster.core.internal.Sizes;
import io.muster.core.memory.PrivateRegion;
import io.muster.core.pool.Region;
import io.muster.store.client.StoreClient;
import io.muster.store.cluster.IndexServer;
import io.muster.store.data.WriterLocks;
import io.muster.store.index.Index;
import io.muster.store.index.NodeInfo;
import io.muster.store.index.ReplicaRef;
import io.muster.store.index.Ticket;
import io.muster.store.net.ConnectionServer;
import io.muster.store.net.PeriodicTask;
import io.muster.store.net.Timeouts;
import io.muster.transport.BindOptions;
import io.muster.transport.control.EventLoop;
import io.muster.transport.host.ShmDirectory;
import java.io.IOException;
import java.net.InetAddress;
import java.security.SecureRandom;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The node that this process runs: its pool, its data port, its record in the index and its
 * background tasks.
 */
public final class StoreNode implements AutoCloseable {

  private final StoreClient client;
  private final Index index;
  private final long host;
  private final String folder;
  private final Region region;
  private final BlockTable blocks;
  private final BlockCollector collector;
  private final long capacity;
  private final ConnectionServer server;
  private final List<PeriodicTask> tasks = new ArrayList<>();

  /** Opens a pool of this many bytes, and a data port. */
  public StoreNode(StoreClient client, EventLoop loop, BindOptions bind, long host, long bytes) {
    this.client = client;
    this.host = host;
    index = client.index().impatient();
    capacity = bytes & -ReplicaRef.HEADER_BYTES;
    String name = ShmDirectory.folderName(new SecureRandom().nextLong());
    region = newRegion(name, capacity);
    folder = region instanceof SharedRegion ? name : "";
    blocks = new BlockTable(region, this::tryLock);
    collector = new BlockCollector(blocks, index, this::info);
    try {
      InetAddress address = bind.address() != null ? bind.address() : index.localAddress();
      server =
          new ConnectionServer(
              loop,
              address,
              bind.ports(),
              new RequestHandler(blocks, new BlockReserver(blocks, collector, index), collector));
    } catch (IOException | RuntimeException e) {
      region.close();
      throw new MusterException(
          "Cannot open a data port to contribute memory: " + e.getMessage(), e);
    }
  }

  private static Region newRegion(String folder, long bytes) {
    if (!ShmDirectory.exists()) {
      return new PrivateRegion(bytes, ReplicaRef.HEADER_BYTES);
    }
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
    Log.warn(
        "The store's %s do not fit in /dev/shm (%s), so clients on this host use TCP. Enlarge /dev/shm, or contribute less."
            .formatted(Sizes.format(bytes), problem));
    return region;
  }

  /** No client can map a private pool, so its blocks need no lock. */
  private WriterLocks.@Nullable Held tryLock(Ticket ticket) {
    return region instanceof SharedRegion shared ? shared.locks().tryLock(ticket) : () -> {};
  }

  private NodeInfo info() {
    return new NodeInfo(blocks.node(), server.address(), host, folder, capacity, false);
  }

  /**
   * Lists this node in the index, and starts its tasks.
   *
   * @param indexServer this process's index port, or null if it is only a client
   */
  public void start(@Nullable IndexServer indexServer) {
    client.index().register(info());
    tasks.add(new PeriodicTask("collector", Timeouts.PROBE, collector::collect));
    if (indexServer != null) {
      ReplicaRepair repair = newRepair(Duration.ZERO);
      tasks.add(
          new PeriodicTask(
              "monitor", Timeouts.HEARTBEAT, new NodeMonitor(indexServer, index, client.nodes())));
      tasks.add(
          new PeriodicTask(
              "repair", Timeouts.HEARTBEAT, () -> repair.runIfDue(indexServer.isLeading())));
    }
  }

  private ReplicaRepair newRepair(Duration timeout) {
    return new ReplicaRepair(
        client.index(), client.nodes(), client.reader(), client.writer().withTimeout(timeout));
  }

  /** Hands this node's values over to the others, as far as they have room, and unregisters it. */
  public void leave() {
    tasks.forEach(PeriodicTask::stop);
    collector.beginLeaving();
    long node = blocks.node();
    try {
      // From here on the index takes no new copy on this node, so none can be missed.
      (blocks.allocator().usedBytes() > 0 ? client.index() : index).markLeaving(node);
      if (blocks.allocator().usedBytes() > 0) {
        client.nodes().refresh();
        long lost =
            client.nodes().staying().isEmpty() ? 0 : newRepair(Timeouts.REQUEST).handOver(node);
        if (lost > 0) {
          Log.warn(
              "The store loses %d values with %s, because the others have no room for them."
                  .formatted(lost, info()));
        }
      }
      index.unregister(node);
    } catch (OperationTimeoutException e) {
      Log.debug("The store's node leaves without telling the index.", e);
    }
  }

  /**
   * Closes the port and the pool. Call it after closing the client, on which tasks may be blocked.
   */
  @Override
  public void close() {
    tasks.forEach(PeriodicTask::close);
    server.close();
    region.close();
  }
}
