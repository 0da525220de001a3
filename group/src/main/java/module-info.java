/** Process groups for the JVM. This is the module to require. */
module io.muster {
  requires transitive io.muster.core;
  requires transitive io.muster.elastic;
  requires io.muster.collectives;
  requires io.muster.p2p;
  requires io.muster.transport;
  requires org.agrona;
  requires static jdk.jfr;

  exports io.muster;
}
