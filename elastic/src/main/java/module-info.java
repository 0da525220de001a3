/** Rendezvous and agreement. Only the SPI for rendezvous stores is public. */
module io.muster.elastic {
  requires transitive io.muster.core;
  requires io.muster.transport;

  exports io.muster.spi;
  exports io.muster.elastic to
      io.muster;
  exports io.muster.elastic.rendezvous to
      io.muster,
      io.muster.spawn;

  uses io.muster.spi.RendezvousStoreProvider;
}
