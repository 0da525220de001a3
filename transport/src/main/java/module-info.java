/** Internal. Ordered, reliable frames between two processes. */
module io.muster.transport {
  requires transitive io.muster.core;
  requires io.aeron.client;
  requires io.aeron.driver;
  requires org.agrona;

  exports io.muster.transport to
      io.muster,
      io.muster.collectives,
      io.muster.elastic,
      io.muster.p2p,
      io.muster.spark,
      io.muster.spawn,
      io.muster.store;
  exports io.muster.transport.control to
      io.muster,
      io.muster.elastic,
      io.muster.spawn,
      io.muster.store;
  exports io.muster.transport.chunk to
      io.muster.collectives,
      io.muster.p2p;
  exports io.muster.transport.host to
      io.muster.spawn,
      io.muster.state,
      io.muster.store;
  exports io.muster.transport.link to
      io.muster,
      io.muster.elastic,
      io.muster.spark,
      io.muster.spawn,
      io.muster.store;
  exports io.muster.transport.live to
      io.muster;
  exports io.muster.transport.wire to
      io.muster,
      io.muster.collectives,
      io.muster.elastic,
      io.muster.p2p,
      io.muster.spark,
      io.muster.spawn,
      io.muster.state,
      io.muster.store,
      io.muster.testing;
}
