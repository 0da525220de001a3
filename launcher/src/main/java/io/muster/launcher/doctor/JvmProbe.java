package io.muster.launcher.doctor;

import io.muster.core.memory.NativeLibrary;
import io.muster.transport.live.LinkPolicy;
import java.util.Objects;

/**
 * A program that {@link Doctor} runs with the flags of a rank. It prints whether the native kernels
 * and Aeron work there.
 */
public final class JvmProbe {
  static final String AERON_WORKS = "Aeron works";
  static final String KERNELS = "kernels: ";
  static final String KERNELS_FIX = "for native kernels: ";

  private JvmProbe() {}

  public static void main(String[] args) {
    System.out.println(KERNELS + NativeLibrary.describe());
    System.out.println(KERNELS_FIX + NativeLibrary.fix());
    System.out.println(Objects.requireNonNullElse(LinkPolicy.IPC.whyUnavailable(), AERON_WORKS));
  }
}
