/** Internal. Starts, watches and stops the rank processes of one host. */
module io.muster.spawn {
  requires io.muster;
  requires io.muster.elastic;
  requires io.muster.transport;

  exports io.muster.spawn to
      io.muster.spark,
      io.muster.testing;
}
