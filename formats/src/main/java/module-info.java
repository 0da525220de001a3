/** Internal. Safetensors and JSON files. */
module io.muster.formats {
  requires transitive io.muster.core;
  requires transitive com.google.gson;

  exports io.muster.formats to
      io.muster.state,
      io.muster.store;
  exports io.muster.formats.safetensors to
      io.muster.state,
      io.muster.store;
}
