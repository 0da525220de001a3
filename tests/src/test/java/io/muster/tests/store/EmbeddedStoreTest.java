package io.muster.tests.store;

import io.muster.store.TensorStore;
import org.junit.jupiter.api.AfterAll;

class EmbeddedStoreTest extends StoreBehaviour {
  private final TensorStore store = TensorStore.embedded();

  @Override
  TensorStore store() {
    return store;
  }

  @AfterAll
  void close() {
    store.close();
  }
}
