/** Tensors and the value types of Muster's API. Programs get it through {@code io.muster}. */
module io.muster.core {
  requires transitive org.jspecify;
  requires static java.logging;

  exports io.muster.core;
  exports io.muster.core.internal to
      io.muster,
      io.muster.collectives,
      io.muster.djl,
      io.muster.elastic,
      io.muster.formats,
      io.muster.gpu,
      io.muster.hazelcast,
      io.muster.p2p,
      io.muster.spark,
      io.muster.spawn,
      io.muster.state,
      io.muster.store,
      io.muster.testing,
      io.muster.transport;
  exports io.muster.core.memory to
      io.muster,
      io.muster.collectives,
      io.muster.djl,
      io.muster.formats,
      io.muster.gpu,
      io.muster.p2p,
      io.muster.state,
      io.muster.store,
      io.muster.transport;
  exports io.muster.core.pool to
      io.muster.store;
  exports io.muster.core.reduce to
      io.muster,
      io.muster.collectives,
      io.muster.gpu;
  exports io.muster.core.workspace to
      io.muster,
      io.muster.collectives;
}
