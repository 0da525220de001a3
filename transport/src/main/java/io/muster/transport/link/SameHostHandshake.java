package io.muster.transport.link;

import io.muster.core.memory.SharedHeap;
import io.muster.transport.MappedHeaps;
import io.muster.transport.PeerAddress;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/**
 * One end's attempt at a {@link SameHostLink}. Both ends run the same two steps at once. Each
 * offers the memory that it will write to, and then says whether it could attach to the other's.
 * The link exists only if both did both, and either way both ends know. Each also says whether it
 * has mapped the other's {@link SharedHeap}, which a link can do without.
 */
public abstract class SameHostHandshake {
  /** Two numbers that the peer needs in order to attach. The first is zero only in {@code NONE}. */
  public record Offer(int first, int second) {
    static final Offer NONE = new Offer(0, 0);
  }

  // The answers to an offer.
  private static final int FAILED = 0;
  private static final int ATTACHED = 1;
  private static final int MAPPED_HEAP = 2;

  protected final PeerAddress peer;
  protected final SetupExchange exchange;
  private String whyUnavailable = "a peer could not use shared memory; its log says why";

  /** Creates a handshake, in which {@code whileWaiting} does what the peer needs of this end. */
  protected SameHostHandshake(ProvenSocket socket, PeerAddress peer, Runnable whileWaiting) {

    this.peer = peer;
    exchange = new SetupExchange(socket, 3, whileWaiting);
  }

  /** Makes the memory that this end writes to, or throws the reason why it cannot. */
  protected abstract Offer offer() throws IOException;

  /** Attaches to the memory that the peer writes to, or throws the reason why it cannot. */
  protected abstract void attach(Offer theirs) throws IOException;

  /** Returns a link that owns the memory of both directions. */
  protected abstract SameHostLink link();

  /** Frees whatever did not become part of a link. */
  protected abstract void cleanUp();

  /** Runs the handshake, once. */
  public final SameHostLink run(SharedHeap heap) throws IOException, LinkProvider.Unavailable {
    Arena mapping = Arena.ofShared();
    SameHostLink link = null;
    try {
      Offer own = tryToOffer();
      var _ = own.first != 0 && heap.open();
      exchange.send(own.first);
      exchange.send(own.second);
      Offer theirs = new Offer(exchange.receive(), exchange.receive());
      boolean attached = own.first != 0 && theirs.first != 0 && tryToAttach(theirs);
      MemorySegment peersHeap = attached ? HeapFile.mapHeapOf(peer, mapping) : MemorySegment.NULL;
      exchange.send(!attached ? FAILED : peersHeap.byteSize() > 0 ? MAPPED_HEAP : ATTACHED);
      int answer = exchange.receive();
      if (answer == FAILED || !attached) {
        throw new LinkProvider.Unavailable(whyUnavailable);
      }
      link = link();
      link.setHeaps(
          new MappedHeaps(answer == MAPPED_HEAP ? heap : SharedHeap.NONE, peersHeap), mapping);
      return link;
    } finally {
      cleanUp();
      if (link == null) {
        mapping.close();
      }
    }
  }

  private Offer tryToOffer() {
    try {
      return offer();
    } catch (IOException e) {
      whyUnavailable = String.valueOf(e.getMessage());
      return Offer.NONE;
    }
  }

  private boolean tryToAttach(Offer theirs) {
    try {
      attach(theirs);
      return true;
    } catch (IOException e) {
      whyUnavailable = "a peer's memory could not be mapped (" + e.getMessage() + ")";
      return false;
    }
  }
}
