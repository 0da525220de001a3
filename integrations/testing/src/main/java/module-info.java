/** Runs several ranks on this host, from a test in any framework. */
module io.muster.testing {
  requires transitive io.muster;
  requires io.muster.spawn;
  requires io.muster.transport;

  exports io.muster.testing;
  exports io.muster.testing.internal to
      io.muster;
}
