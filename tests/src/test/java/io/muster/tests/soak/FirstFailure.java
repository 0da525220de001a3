package io.muster.tests.soak;

import io.muster.ProcessGroup;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.ValueLayout;
import java.lang.invoke.MethodHandle;
import java.util.Locale;

/**
 * One rank of {@code benchmarks/compare recovery}. Rank 1 sends itself SIGKILL after a barrier, and
 * rank 0 prints the milliseconds until its next all-reduce has finished. It is the first failure
 * that these JVMs see. The argument is how many all-reduces they run beforehand.
 */
public final class FirstFailure {
  private static final int SIGKILL = 9;

  private FirstFailure() {}

  @SuppressWarnings("restricted")
  public static void main(String[] args) throws Throwable {
    Linker linker = Linker.nativeLinker();
    MethodHandle kill =
        linker.downcallHandle(
            linker.defaultLookup().findOrThrow("kill"),
            FunctionDescriptor.of(
                ValueLayout.JAVA_INT, ValueLayout.JAVA_INT, ValueLayout.JAVA_INT));
    int pid = (int) ProcessHandle.current().pid();
    try (ProcessGroup group = ProcessGroup.connect()) {
      int[] ones = {1};
      Tensor tensor = Tensor.of(ones);
      for (int i = Integer.parseInt(args[0]); i > 0; i--) {
        group.allReduce(tensor, ReduceOp.SUM);
      }
      for (int pass = 0; pass < 2; pass++) {
        // Pass 0 sends signal 0, which does nothing, so that the code around the kill is loaded.
        // The pause before pass 1 lets the JVMs finish starting up, as ulfm_bench.c does.
        Thread.sleep(pass * 1000L);
        ones[0] = 1;
        group.barrier();
        long killedNs = System.nanoTime();
        if (group.rank() == 1) {
          int _ = (int) kill.invokeExact(pid, pass * SIGKILL);
        }
        group.allReduce(tensor, ReduceOp.SUM);
        long tookNs = System.nanoTime() - killedNs;
        if (pass == 1) {
          // The first print is slow, and must not take a core from ranks that are still recovering.
          group.barrier();
        }
        if (pass == 1 && group.rank() == 0) {
          System.out.printf(Locale.ROOT, "recovery,%d,%.1f%n", ones[0], tookNs / 1e6);
        }
      }
    }
  }
}
