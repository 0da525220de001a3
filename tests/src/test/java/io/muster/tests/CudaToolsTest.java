package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.core.DType;
import io.muster.core.Tensor;
import io.muster.formats.Payload;
import io.muster.gpu.CudaTensors;
import io.muster.store.TensorStore;
import io.muster.store.format.TensorFormat;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.MessageDigest;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import jcuda.JCudaVersion;
import jcuda.driver.CUstream;
import jcuda.driver.JCudaDriver;
import org.junit.jupiter.api.Assumptions;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The shipped PTX, and the commands that use a GPU. */
@Tag("outside")
class CudaToolsTest {
  private static final Path MODULE = Fixtures.CHECKOUT.resolve("gpu").toAbsolutePath();
  private static final Path PTX = MODULE.resolve("src/main/resources/io/muster/gpu/reduce.ptx");

  @TempDir Path folder;

  private String run(int status, Map<String, String> environment, String... command)
      throws Exception {
    try (Shell shell = new Shell(folder, environment, command)) {
      return shell.finish(status);
    }
  }

  private void assumeInstalled(String program) throws Exception {
    Assumptions.assumeFalse(
        run(0, Map.of(), "sh", "-c", "command -v " + program + " || true").isBlank(),
        "No " + program);
  }

  @Test
  void thePtxIsOfThisSourceAndForCuda12() throws Exception {
    byte[] source = Files.readAllBytes(MODULE.resolve("src/main/cuda/reduce.cu"));
    String digest = HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(source));
    List<String> lines = Files.readAllLines(PTX);
    assertThat(lines.get(1)).as("run gpu/ptx").endsWith(digest);
    assertThat(lines.subList(2, 4)).containsExactly(".version 8.0", ".target sm_75");
    List<String> kernels = List.of(String.join("\n", lines).split("\\.entry ", -1));
    assertThat(kernels.subList(1, kernels.size()))
        .hasSize(101)
        .allMatch(
            Pattern.compile("ld\\.global\\.(v4\\..32|v2\\..64)").asPredicate(),
            "has 16-byte loads");
  }

  @Test
  void thePtxIsWhatNvccMakes() throws Exception {
    assumeInstalled("nvcc");
    Path fresh = folder.resolve("reduce.ptx");
    run(0, Map.of(), MODULE.resolve("ptx").toString(), fresh.toString());
    Assumptions.assumeTrue(
        Files.readAllLines(fresh).getFirst().equals(Files.readAllLines(PTX).getFirst()),
        "Another nvcc");
    assertThat(Files.mismatch(fresh, PTX)).as("run gpu/ptx").isEqualTo(-1);
  }

  @ParameterizedTest
  @ValueSource(strings = {"sm_80", "sm_90"})
  void thePtxAssembles(String architecture) throws Exception {
    assumeInstalled("ptxas");
    assertThat(
            run(
                0,
                Map.of(),
                "ptxas",
                "-arch=" + architecture,
                PTX.toString(),
                "-o",
                "reduce.cubin"))
        .isEmpty();
  }

  @Test
  void benchChecksItsResultsAndNamesTheDevice() throws Exception {
    Map<String, String> driver = Map.of("LD_LIBRARY_PATH", StandIn.build().toString());
    assertThat(run(0, driver, Shell.MUSTER, "bench", "--device", "cuda", "--sizes", "1m", "--csv"))
        .contains("on GPU 1: stand-in, not a GPU")
        .containsPattern("(?m)^all_reduce,2,1048576,.*,0$");
  }

  @Test
  void ranksMayShareTheOnlyDevice() throws Exception {
    Map<String, String> driver =
        Map.of("LD_LIBRARY_PATH", StandIn.build().toString(), "CUDA_VISIBLE_DEVICES", "0");
    assertThat(
            run(
                0,
                driver,
                Shell.MUSTER,
                "bench",
                "all_reduce",
                "batch_ring",
                "--device",
                "cuda",
                "--sizes",
                "1m",
                "--seconds",
                "0.05",
                "--csv"))
        .doesNotContain("on GPU 1")
        .containsPattern("(?m)^batch_ring,2,1048576,.*,0$");
  }

  @Test
  void noDeviceIsOneLine() throws Exception {
    Map<String, String> driver =
        Map.of("LD_LIBRARY_PATH", StandIn.build().toString(), "CUDA_VISIBLE_DEVICES", "");
    assertThat(run(1, driver, Shell.MUSTER, "bench", "--device", "cuda").lines())
        .containsExactly(
            "muster: Cannot use a GPU: the NVIDIA driver sees no device. Check nvidia-smi and"
                + " CUDA_VISIBLE_DEVICES.");
  }

  /** Half of JCuda's library lies where JCuda would load it from, and is replaced. */
  @Test
  void noDriverIsOneLine() throws Exception {
    Assumptions.assumeFalse(
        run(0, Map.of(), "/sbin/ldconfig", "-p").contains("libcuda.so.1"), "There is a driver.");
    Files.writeString(
        folder.resolve("libJCudaDriver-" + JCudaVersion.get() + "-linux-x86_64.so"), "half");
    Map<String, String> temporary =
        Map.of("JDK_JAVA_OPTIONS", "-Djava.io.tmpdir=" + folder, "LD_LIBRARY_PATH", "");
    assertThat(run(1, temporary, Shell.MUSTER, "bench", "--device", "cuda").lines())
        .singleElement()
        .asString()
        .startsWith("muster: Cannot use a GPU: there is no NVIDIA driver");
  }

  /** A worker of the store has another per-thread stream than the caller. */
  @Test
  void anAsynchronousPutWaitsForTheCallersOwnStream() throws Exception {
    StandIn.build();
    try (OnGpu gpu = new OnGpu(0);
        TensorStore store = TensorStore.embedded()) {
      CUstream perThread = JCudaDriver.CU_STREAM_PER_THREAD;
      Tensor source = gpu.take(Tensor.of(new int[] {1, 2, 3}));
      assertThat(source.getLong(2)).isEqualTo(3);
      try (Tensor target = CudaTensors.allocate(0, perThread, DType.INT32, 3)) {
        gpu.call(
            () ->
                JCudaDriver.cuMemcpyAsync(
                    OnGpu.pointerTo(target), OnGpu.pointerTo(source), 12, perThread));
        store.async().putTensor("key", target).get();
      }
      assertThat(store.getTensor("key").orElseThrow().getLong(2)).isEqualTo(3);
    }
  }

  @Test
  void theStoreTakesATensorAfterItsStream() throws Exception {
    StandIn.build();
    try (OnGpu gpu = new OnGpu(0)) {
      Payload value = TensorFormat.encode(gpu.take(Tensor.of(new int[] {1, 2, 3})));
      MemorySegment bytes = TensorFormat.allocate(value.size());
      value.read(0, bytes);
      assertThat(TensorFormat.decode(bytes).segment().toArray(ValueLayout.JAVA_INT))
          .containsExactly(1, 2, 3);
    }
  }
}
