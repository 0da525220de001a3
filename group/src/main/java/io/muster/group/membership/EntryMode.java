package io.muster.group.membership;

/** How a process comes into its group. */
public enum EntryMode {
  /** With the others at the start, or as a newcomer to an extension. */
  FOUNDER,
  /** By {@code join()}. Before that, collectives throw. */
  JOINER,
  /** By {@code join()}. Before that, collectives run over this rank alone. */
  LOCAL_JOINER,
  /** By {@code join()}, after an eviction. */
  REJOINER,
  /** As a {@link #JOINER} if the rendezvous knows of a running group, and else as a founder. */
  AUTO
}
