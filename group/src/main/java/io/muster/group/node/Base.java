package io.muster.group.node;

import io.muster.elastic.Agreement;
import io.muster.elastic.FailureDetector;
import io.muster.transport.Contact;
import io.muster.transport.Network;
import java.util.function.LongSupplier;

/** What the groups of one node share. */
record Base(
    Network network,
    FailureDetector detector,
    Links links,
    Journal journal,
    LongSupplier clock,
    Observer observer,
    NodeSettings settings) {
  static Base on(Network network, LongSupplier clock, Observer observer, NodeSettings settings) {
    FailureDetector detector =
        new FailureDetector(network, settings.failureTimeoutNs(), clock.getAsLong());
    return new Base(
        network,
        detector,
        new Links(network, detector, settings.failureTimeoutNs()),
        new Journal(),
        clock,
        observer,
        settings);
  }

  boolean isSelf(Contact contact) {
    return contact.incarnation() == network.self().incarnation();
  }

  long retryNs() {
    return Agreement.retryNs(settings.failureTimeoutNs());
  }
}
