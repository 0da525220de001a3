/** Internal. The algorithms of the collectives. */
module io.muster.collectives {
  requires io.muster.transport;
  requires org.agrona;

  exports io.muster.collectives to
      io.muster;
}
