package io.muster.transport.link;

import io.muster.core.memory.SharedHeap;
import io.muster.transport.BackgroundFaults;
import io.muster.transport.ListenAddress;
import io.muster.transport.PeerAddress;
import io.muster.transport.PortRange;
import java.nio.channels.Selector;
import java.util.concurrent.CompletableFuture;

/**
 * This rank, as a {@link LinkProvider} sees it.
 *
 * @param ports those that a transport may listen on
 * @param selector the one on which the rank sleeps
 * @param budget its share of shared memory, known once it has learnt who else is on its host
 * @param faults where a transport's own threads report
 */
public record LinkContext(
    PeerAddress self,
    ListenAddress listenAddress,
    PortRange ports,
    Selector selector,
    CompletableFuture<ShmBudget> budget,
    SharedHeap heap,
    BackgroundFaults faults) {}
