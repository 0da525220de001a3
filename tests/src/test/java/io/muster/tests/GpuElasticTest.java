package io.muster.tests;

class GpuElasticTest extends ElasticOnProcessesTest implements WithGpu {
  @Override
  String place() {
    return "gpu";
  }
}
