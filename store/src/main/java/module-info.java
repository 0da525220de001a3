/** A distributed store of tensors in memory. */
module io.muster.store {
  requires transitive io.muster.core;
  requires com.google.gson;
  requires io.muster.formats;
  requires io.muster.transport;
  requires jdk.net;

  exports io.muster.store;
}
