package io.muster.tests;

import java.io.IOException;
import org.junit.jupiter.api.BeforeAll;

/**
 * A test that needs a GPU, or the {@link StandIn}. Its name starts with Gpu, so the bundle runs it.
 */
interface WithGpu {
  @BeforeAll
  static void prepareDriver() throws IOException, InterruptedException {
    StandIn.build();
    StandIn.load();
  }
}
