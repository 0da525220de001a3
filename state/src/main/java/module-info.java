/** A job's state, which survives failures, and its checkpoints. */
module io.muster.state {
  requires transitive io.muster;
  requires io.muster.formats;
  requires io.muster.transport;

  exports io.muster.state;
  exports io.muster.state.internal to
      io.muster.djl;
}
