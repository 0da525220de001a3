package io.muster.elastic;

/** A step of one Paxos ballot, as one rank sees it. */
public enum BallotEvent {
  /** This rank's proposer began the ballot, and asks for promises. */
  STARTED,
  /** This rank's acceptor promised to ignore lower ballots. */
  PROMISED,
  /** This rank's proposer has its promises, and asks the voters to accept a decision. */
  PROPOSED,
  /** This rank's acceptor accepted the ballot's decision. */
  ACCEPTED,
  /** This rank's proposer gave its ballot up, because it learnt of a higher one. */
  PREEMPTED
}
