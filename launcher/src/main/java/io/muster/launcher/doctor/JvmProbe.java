package io.muster.launcher.doctor;

import io.muster.core.memory.NativeLibrary;
import io.muster.transport.link.SharedMemory;
import java.util.Objects;

/** Runs in a JVM with the launcher's flags, and prints what they have given it. */
public final class JvmProbe {
  static final String AERON_WORKS = "Aeron works";
  static final String KERNELS = "kernels: ";
  static final String KERNELS_FIX = "for native kernels: ";

  private JvmProbe() {}

  public static void main(String[] args) {
    System.out.println(KERNELS + NativeLibrary.describe());
    System.out.println(KERNELS_FIX + NativeLibrary.fix());
    System.out.println(
        Objects.requireNonNullElse(SharedMemory.whyAeronIsUnavailable(), AERON_WORKS));
  }
}
