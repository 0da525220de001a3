package io.muster.group.node;

import io.muster.collectives.Collectives;
import io.muster.collectives.Peers;
import io.muster.collectives.Signature;
import io.muster.core.Outcome;
import io.muster.core.memory.Device;
import io.muster.core.memory.Span;
import io.muster.core.memory.Workspace;
import io.muster.elastic.Roster;
import io.muster.transport.Frame;
import java.lang.foreign.MemorySegment;

/** One run of one collective over one roster, on the data path. It is reused for the next. */
final class Attempt implements AutoCloseable {
  private final Workspace workspace = Device.HOST.newWorkspace(Frame.MAX_PAYLOAD_BYTES);

  /** The output of the last finished collective, if it took one round. */
  private final Span lastResult = Span.allocate(Collectives.MAX_ONE_ROUND_BYTES).resize(0);

  private final Links links;
  private final int self;

  private Roster roster;
  private Outcome outcome;
  private Peers peers;
  private Collectives collectives;
  private long resultBytes;
  private boolean started;
  private boolean rootless;

  Attempt(Links links, Roster roster, int self) {
    this.links = links;
    this.self = self;
    install(roster);
  }

  /** Moves on to a later roster. */
  void install(Roster next) {
    roster = next;
    outcome = new Outcome(next.epoch(), next.ranks());
    peers =
        new Peers(
            links.portsOf(next),
            outcome.contributors().indexOf(self),
            Links.TOP_GROUP,
            next.round());
    collectives = new Collectives(peers);
  }

  Roster roster() {
    return roster;
  }

  Outcome outcome() {
    return outcome;
  }

  void start(Collective collective, long sequence, long fingerprint) {
    Signature signature = collective.signature;
    int root =
        signature.root() == Signature.NO_ROOT
            ? 0
            : outcome.contributors().indexOf(signature.root());
    // Without its root a call can only fail, but the ranks must still find that they made the same
    // one.
    rootless = root < 0;
    started = true;
    resultBytes = signature.byteSize();
    peers.begin(sequence, fingerprint);
    workspace.begin(collective.input, collective.output, signature.dtype());
    collectives.begin(rootless ? Signature.BARRIER : signature, root);
  }

  boolean isStarted() {
    return started;
  }

  boolean isRootless() {
    return rootless;
  }

  int doWork() {
    return collectives.doWork(workspace);
  }

  boolean isDone() {
    return collectives.isDone();
  }

  boolean isOneRound() {
    return collectives.isOneRound();
  }

  boolean sawMismatch() {
    return started && peers.sawMismatch();
  }

  int awaitedRank() {
    return outcome.contributors().get(peers.awaited());
  }

  /** Completes the output of a collective that another rank has finished. */
  void adopt(byte[] result) {
    if (!collectives.holdsResult()) {
      if (!collectives.isOneRound() || result.length != resultBytes) {
        throw new AssertionError(
            "A collective stands whose result this rank neither holds nor is given.");
      }
      workspace.writeOutput(0, new Span().point(MemorySegment.ofArray(result), 0, result.length));
    }
  }

  /** Keeps the result for ranks that may turn out to lack it. */
  void keepResult() {
    workspace.readOutput(0, lastResult.resize(collectives.isOneRound() ? (int) resultBytes : 0));
  }

  /** Keeps a result that this rank could not write to its own tensor. */
  void keepResult(byte[] result) {
    lastResult.resize(result.length).copyFrom(MemorySegment.ofArray(result), 0);
  }

  byte[] keptResult() {
    return lastResult.toByteArray();
  }

  /** Restores the input, and ends the attempt. */
  void undo() {
    workspace.undo();
    end();
  }

  void end() {
    workspace.end();
    started = false;
  }

  @Override
  public void close() {
    workspace.close();
  }
}
