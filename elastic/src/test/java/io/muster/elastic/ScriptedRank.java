package io.muster.elastic;

import static io.muster.elastic.Samples.FAILURE_TIMEOUT_NS;
import static io.muster.elastic.Samples.incarnation;

import io.muster.elastic.RecordingNetwork.Sent;
import io.muster.elastic.Round.Kind;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** One rank's real {@link Agreement}. The test plays its network, clock and failure detector. */
final class ScriptedRank implements Agreement.Host, Liveness {
  static final long RETRY_NS = Agreement.retryNs(FAILURE_TIMEOUT_NS);

  /** An agreement message that this rank has sent. */
  record Message(int to, long ballot, Decoder body) {}

  /** A call of {@link Agreement.Host#onBallot}. */
  record Event(BallotEvent event, long ballot) {}

  final int rank;
  final Membership membership;
  final RecordingNetwork network;
  final Agreement agreement;
  final List<Decision> decisions = new ArrayList<>();
  final List<Event> events = new ArrayList<>();

  /** The ranks that this one has fenced. */
  final Set<Integer> fenced = new HashSet<>();

  /** Whether the leases of fenced ranks have expired. */
  boolean leasesExpired;

  /** The first unfinished collective that this rank reports. */
  long firstUnfinished = 5;

  long nowNs;

  private final Set<Long> crashed = new HashSet<>();
  private final Set<Long> unreachable = new HashSet<>();

  ScriptedRank(int rank, int size) {
    this.rank = rank;
    membership = Samples.membership(size);
    network = new RecordingNetwork(rank);
    agreement = new Agreement(network, this, FAILURE_TIMEOUT_NS, membership, null, this);
  }

  /** Returns the ballot of a proposer's first, second or later attempt. */
  static long ballot(int attempt, int proposer) {
    return attempt == 1
        ? Ballot.above(Ballot.NONE, proposer)
        : Ballot.above(ballot(attempt - 1, proposer), proposer);
  }

  void seesCrash(int other) {
    crashed.add(incarnation(other));
  }

  void seesSilence(int other) {
    unreachable.add(incarnation(other));
  }

  /** Lets time pass, and ticks. */
  void after(long delayNs) {
    nowNs += delayNs;
    var _ = agreement.tick(nowNs);
  }

  void requestDecision() {
    agreement.requestDecision(nowNs);
    after(0);
  }

  /** Delivers a control message, and ticks. */
  void receive(int from, Encoder message) {
    Decoder decoder = Samples.read(message);
    if (decoder.getEnum(MessageType.class) == MessageType.DECISION) {
      agreement.onDecision(decoder, nowNs);
    } else {
      agreement.onMessage(from, decoder, nowNs);
    }
    after(0);
  }

  /** Delivers a message of the first round that has no body. */
  void receive(int from, Kind kind, long ballot) {
    receive(from, Round.message(kind, 0, ballot));
  }

  void receivePromise(int from, long ballot, Promise promise) {
    receive(from, promise.encode(Round.message(Kind.PROMISE, 0, ballot)));
  }

  void receiveAccept(long ballot, Quorum quorum, Decision decision) {
    receive(
        Ballot.proposerOf(ballot),
        new Proposal(quorum, decision).encode(Round.message(Kind.ACCEPT, 0, ballot)));
  }

  /** Removes and returns the agreement messages of one kind that this rank has sent. */
  List<Message> take(Kind kind) {
    List<Message> taken = new ArrayList<>();
    for (Sent sent : List.copyOf(network.messages)) {
      Decoder body = Samples.bodyOf(sent.message());
      if (sent.type() == MessageType.AGREEMENT && body.getEnum(Kind.class) == kind) {
        var _ = body.getInt(0, Integer.MAX_VALUE);
        taken.add(new Message(sent.to(), body.getLong(), body));
        network.messages.remove(sent);
      }
    }
    return taken;
  }

  @Override
  public RankProgress report() {
    return Samples.idleAt(firstUnfinished);
  }

  @Override
  public void onDecision(Decision decision, long nowNs) {
    decisions.add(decision);
  }

  @Override
  public void onBallot(BallotEvent event, int round, long ballot, int proposer) {
    events.add(new Event(event, ballot));
  }

  @Override
  public Health health() {
    return new Health(crashed, unreachable, Set.of(), Set.of(), null);
  }

  @Override
  public boolean fence(PeerAddress member, long nowNs) {
    fenced.add(Samples.processOf(member.incarnation()));
    unreachable.add(member.incarnation());
    return leasesExpired;
  }
}
