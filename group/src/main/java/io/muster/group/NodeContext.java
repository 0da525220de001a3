package io.muster.group;

import io.muster.core.memory.BufferPool;
import io.muster.core.memory.Device;
import io.muster.elastic.FailureDetector;
import io.muster.group.diagnostics.FlightRecorder;
import io.muster.group.diagnostics.GroupRecorder;
import io.muster.group.diagnostics.NodeObserver;
import io.muster.group.diagnostics.WaitHistory;
import io.muster.group.diagnostics.WaitTimer;
import io.muster.group.peers.PeerLinks;
import io.muster.transport.Network;
import io.muster.transport.PeerAddress;
import java.util.HashSet;
import java.util.Set;
import java.util.function.LongSupplier;

/** What all the groups of one node share. */
record NodeContext(
    Network network,
    FailureDetector detector,
    PeerLinks links,
    BufferPool buffers,
    Set<Device> devices,
    FlightRecorder flightRecorder,
    WaitHistory waitHistory,
    LongSupplier clock,
    NodeObserver observer,
    NodeSettings settings) {
  static NodeContext create(
      Network network, LongSupplier clock, NodeObserver observer, NodeSettings settings) {
    FailureDetector detector =
        new FailureDetector(
            network,
            settings.failureTimeoutNs(),
            settings.maxMembersWithoutRelay(),
            clock.getAsLong());
    BufferPool buffers = new BufferPool();
    PeerLinks links = new PeerLinks(network, detector, settings.failureTimeoutNs(), buffers);
    return new NodeContext(
        network,
        detector,
        links,
        buffers,
        new HashSet<>(),
        new FlightRecorder(),
        new WaitHistory(),
        clock,
        observer,
        settings);
  }

  long nowNs() {
    return clock.getAsLong();
  }

  boolean isSelf(PeerAddress address) {
    return address.incarnation() == network.self().incarnation();
  }

  /** Returns whether a duration is at least so many failure timeouts, which may be very long. */
  boolean isFailureTimeouts(int count, long durationNs) {
    return durationNs / count >= settings.failureTimeoutNs();
  }

  GroupRecorder newRecorder(String groupName, int rank, WaitTimer waitTimer) {
    return new GroupRecorder(groupName, rank, waitTimer, flightRecorder, observer, clock);
  }
}
