/** A distributed store of tensors in memory. */
module io.muster.store {
  requires transitive io.muster.core;
  requires com.google.gson;
  requires com.hazelcast.core;
  requires io.muster.transport;
  requires java.se; // Hazelcast needs it, and has no descriptor in which to say so.
  requires jdk.net;

  exports io.muster.store;
}
