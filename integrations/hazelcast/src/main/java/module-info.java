/** A rendezvous on a Hazelcast cluster. */
module io.muster.hazelcast {
  requires transitive com.hazelcast.core;
  requires transitive io.muster;
  requires java.se; // Hazelcast needs it, and has no descriptor in which to say so.

  exports io.muster.hazelcast;

  provides io.muster.spi.RendezvousStoreProvider with
      io.muster.hazelcast.internal.HazelcastProvider;
}
