package io.muster.tests;

class GpuBatchTest extends BatchOnProcessesTest implements WithGpu {
  @Override
  String place() {
    return "gpu";
  }
}
