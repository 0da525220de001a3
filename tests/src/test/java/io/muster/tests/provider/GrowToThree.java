package io.muster.tests.provider;

import io.muster.ProcessGroup;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;

/** A rank that admits joiners until its group has three members, and then sums their ranks. */
public final class GrowToThree {
  private GrowToThree() {}

  public static void main(String[] args) throws InterruptedException {
    try (ProcessGroup group = ProcessGroup.connect()) {
      if (!group.isMember()) {
        group.join();
      }
      System.out.println("connected");
      while (group.view().active().size() < 3) {
        group.admitWaiting();
        Thread.sleep(10);
      }
      int[] sum = {group.rank()};
      group.allReduce(Tensor.of(sum), ReduceOp.SUM);
      System.out.println("sum " + sum[0]);
    }
  }
}
