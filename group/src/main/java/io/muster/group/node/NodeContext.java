package io.muster.group.node;

import io.muster.elastic.Agreement;
import io.muster.elastic.FailureDetector;
import io.muster.transport.Network;
import io.muster.transport.PeerAddress;
import java.util.function.LongSupplier;

/** What the groups of one node share. */
record NodeContext(
    Network network,
    FailureDetector detector,
    PeerLinks links,
    FlightRecorder flightRecorder,
    LongSupplier clock,
    NodeObserver observer,
    NodeSettings settings) {
  static NodeContext on(
      Network network, LongSupplier clock, NodeObserver observer, NodeSettings settings) {
    FailureDetector detector =
        new FailureDetector(network, settings.failureTimeoutNs(), clock.getAsLong());
    return new NodeContext(
        network,
        detector,
        new PeerLinks(network, detector, settings.failureTimeoutNs()),
        new FlightRecorder(),
        clock,
        observer,
        settings);
  }

  boolean isSelf(PeerAddress address) {
    return address.incarnation() == network.self().incarnation();
  }

  long retryNs() {
    return Agreement.retryNs(settings.failureTimeoutNs());
  }
}
