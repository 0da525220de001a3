package io.muster.launcher.doctor;

import io.muster.core.reduce.Kernels;
import io.muster.transport.link.SharedMemory;

/** Runs in a JVM with the launcher's flags, and prints what they have given it. */
public final class Trial {
  static final String GOOD = "Aeron and the vector kernels work";

  private Trial() {}

  public static void main(String[] args) {
    String obstacle = SharedMemory.obstacleToAeron();
    boolean vectors = !Kernels.best().getClass().getSimpleName().startsWith("Plain");
    System.out.println(
        obstacle != null ? obstacle : vectors ? GOOD : "the vector kernels do not load");
  }
}
