package io.muster.elastic.rendezvous;

/** What a rendezvous server says to a client. */
enum ServerReply {
  /** The founders that have registered so far, and a hint about anything odd. */
  WAITING,
  /** The group is founded. It carries the founders' addresses, in rank order. */
  FOUNDED,
  /** The addresses of a running group's members, for those who would enter it. */
  DIRECTORY,
  /** For a joiner: no group is running, and a hint says who waits to found one. */
  NO_GROUP,
  /** The registration is refused, with the reason. */
  REFUSED,
  /** The registration was meant for a server that had this port before. */
  WRONG_SERVER,
  /** The answer to a registration that is unchanged. It only shows that the server lives. */
  ALIVE,
  /** For a member: its group has come too late, and another has been founded here in its place. */
  SUPERSEDED
}
