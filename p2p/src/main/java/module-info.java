/** Internal. Point-to-point messages. */
module io.muster.p2p {
  requires io.muster.transport;
  requires org.agrona;

  exports io.muster.p2p to
      io.muster;
}
