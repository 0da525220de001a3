package io.muster.tests;

import java.io.IOException;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;

/**
 * A test that needs a GPU, or the {@link StandIn}. Its name starts with Gpu, so the bundle runs it.
 */
@Tag("outside")
interface WithGpu {
  @BeforeAll
  static void prepareDriver() throws IOException, InterruptedException {
    StandIn.build();
    StandIn.load();
  }
}
