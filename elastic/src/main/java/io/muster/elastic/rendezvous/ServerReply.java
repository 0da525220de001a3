package io.muster.elastic.rendezvous;

/** What a rendezvous server says to a claimant. */
enum ServerReply {
  /** The ranks that wait so far, and a remark on anything odd. */
  WAITING,
  /** Everyone's contact, in rank order. */
  FOUNDED,
  /** The contacts of a running group's members, for those who would enter it. */
  DIRECTORY,
  /** For a joiner: no group is running, and a remark on those who wait to found one. */
  NO_GROUP,
  /** Why the claim cannot stand. */
  REFUSED,
  /** The claim was meant for a server that had this port before. */
  WRONG_SERVER
}
