package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.muster.core.memory.NativeLibrary;
import io.muster.spawn.Jvm;
import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.IOException;
import java.lang.module.ModuleFinder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import javax.tools.ToolProvider;
import jdk.jfr.consumer.RecordingFile;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Programs that have a {@code module-info.java}, with the built jars on the module path. */
class ModulePathTest {
  /** The jars that a program gets by depending on the artifact {@code muster}. */
  private static final String CENTRAL_JARS =
      "(muster(-core|-transport|-p2p|-collectives|-elastic)?|aeron-.*|agrona|jspecify)\\.jar";

  private static final String IMPORTS =
      """
      package app;

      import io.muster.*;
      import io.muster.core.*;
      import java.nio.file.*;
      import java.util.*;
      """;

  private static List<Path> allJars;
  private static List<Path> centralJars;

  @TempDir Path folder;
  private String modulePath;

  @BeforeAll
  static void findJars(@TempDir Path folder) throws Exception {
    String classPath = Shell.muster(folder, 0, "classpath").strip();
    allJars = Stream.of(classPath.split(File.pathSeparator, -1)).map(Path::of).toList();
    centralJars =
        allJars.stream().filter(jar -> jar.getFileName().toString().matches(CENTRAL_JARS)).toList();
  }

  /** Compiles the module {@code app} with its class {@code Main}, and returns any errors. */
  private String compile(List<Path> jars, String requires, String main, String... options)
      throws IOException {
    Path classes = folder.resolve("classes");
    String library = String.join(File.pathSeparator, jars.stream().map(Path::toString).toList());
    modulePath = classes + File.pathSeparator + library;
    Path descriptor = folder.resolve("module-info.java");
    List<String> args = new ArrayList<>(List.of(options));
    args.addAll(List.of("-p", library, "-d", classes.toString()));
    args.add(Files.writeString(descriptor, "module app { " + requires + " }").toString());
    args.add(Files.writeString(folder.resolve("Main.java"), IMPORTS + main).toString());
    ByteArrayOutputStream errors = new ByteArrayOutputStream();
    ToolProvider.getSystemJavaCompiler().run(null, null, errors, args.toArray(String[]::new));
    return errors.toString(StandardCharsets.UTF_8);
  }

  private Stream<String> javaArguments(List<String> flags) {
    return Stream.concat(flags.stream(), Stream.of("-p", modulePath, "-m", "app/app.Main"));
  }

  private String runAlone(List<String> flags) throws Exception {
    String java = Path.of(System.getProperty("java.home"), "bin", "java").toString();
    String[] command = Stream.concat(Stream.of(java), javaArguments(flags)).toArray(String[]::new);
    try (Shell shell = new Shell(folder, Map.of(), command)) {
      return shell.finish(0);
    }
  }

  @Test
  void twoRanksRunOnEveryTransportWithNativeKernelsAndFlightRecorderEvents() throws Exception {
    String main =
        """
        class Main {
          void main() throws Exception {
            for (Transport transport : Transport.values()) {
              GroupOptions.Builder options = GroupOptions.fromEnvironment().toBuilder();
              options.transport(transport).rendezvous(Path.of(transport.name()).toUri());
              try (ProcessGroup group = ProcessGroup.connect(options.build());
                  Tensor data = Tensor.allocate(DType.FLOAT32, 100_000)) {
                float[] own = new float[100_000];
                Arrays.fill(own, group.rank() + 1);
                group.allReduce(Tensor.of(own), data, ReduceOp.SUM);
                IO.println(transport + " " + data.getLong(99_999));
              }
            }
            String maps = Files.readString(Path.of("/proc/self/maps"));
            IO.println("native " + maps.contains("muster-kernels"));
          }
        }
        """;
    assertThat(compile(centralJars, "requires io.muster;", main)).isEmpty();
    Path recordings = Files.createDirectory(folder.resolve("recordings"));
    List<String> flags = new ArrayList<>(Jvm.MODULE_PATH_OPTIONS);
    flags.add(
        "-XX:StartFlightRecording:settings=none,+io.muster.Operation#enabled=true,filename="
            + recordings);

    for (String output : Shell.plainJava(folder, javaArguments(flags).toArray(String[]::new))) {
      assertThat(output)
          .contains("AUTO 3", "IPC 3", "UDP 3", "TCP 3", "native " + NativeLibrary.isLoaded())
          .doesNotContain("WARNING");
    }
    try (Stream<Path> files = Files.list(recordings)) {
      assertThat(RecordingFile.readAllEvents(files.findAny().orElseThrow()))
          .anyMatch(event -> event.getEventType().getName().equals("io.muster.Operation"));
    }
  }

  @Test
  void withoutFlagsTheMessagesRecommendThoseForTheModulePath() throws Exception {
    String main =
        """
        class Main {
          void main() {
            IO.println(io.muster.core.memory.NativeLibrary.fix());
            GroupOptions.Builder options = GroupOptions.builder().rank(0).size(1);
            options.transport(Transport.IPC).rendezvous(Path.of("job").toUri());
            try {
              ProcessGroup.connect(options.build()).close();
            } catch (MusterException e) {
              IO.println(e.getMessage());
            }
          }
        }
        """;
    assertThat(compile(centralJars, "requires io.muster;", main))
        .contains("package io.muster.core.memory is not visible");
    String export = "--add-exports=io.muster.core/io.muster.core.memory=app";
    assertThat(compile(centralJars, "requires io.muster;", main, export)).isEmpty();
    assertThat(runAlone(List.of(export)))
        .contains(Jvm.MODULE_PATH_OPTIONS)
        .doesNotContain("ALL-UNNAMED");
  }

  @Test
  void theStoreLocalRanksAndTheHazelcastSchemeWork() throws Exception {
    String main =
        """
        class Main {
          static class Rank {
            void main() {
              try (ProcessGroup group = ProcessGroup.connect()) {
                IO.println("contributors " + group.barrier().contributors());
              }
            }
          }

          void main() {
            // This finds the scheme's provider, and connects to nothing.
            GroupOptions.builder().rendezvous(java.net.URI.create("hazelcast://127.0.0.1:1/job"));
            io.muster.testing.LocalRanks.processes(2, Rank.class);
            var options = io.muster.store.StoreOptions.builder().memory(1 << 20).build();
            try (var store = io.muster.store.TensorStore.embedded(options)) {
              store.putTensor("key", Tensor.of(new long[] {42}));
              IO.println("stored " + store.getTensor("key").orElseThrow().getLong(0));
            }
          }
        }
        """;
    String requires = "requires io.muster.store; requires io.muster.testing;";
    assertThat(compile(allJars, requires, main)).isEmpty();
    assertThat(runAlone(Jvm.MODULE_PATH_OPTIONS))
        .contains("[rank 0] contributors [0, 1]", "[rank 1] contributors [0, 1]", "stored 42");
  }

  @Test
  void gpuTensorsFindJcudasLibraryAndTheKernels() throws Exception {
    Path driver = StandIn.build().resolve("libcuda.so.1");
    assumeTrue(Files.exists(driver), "needs the stand-in for the GPU's driver");
    String main =
        """
        class Main {
          @SuppressWarnings("restricted")
          void main() {
            System.load(System.getProperty("driver"));
            float[] host = new float[100_000];
            try (ProcessGroup group = ProcessGroup.connect();
                Tensor data = io.muster.gpu.CudaTensors.allocate(0, 0L, DType.FLOAT32, 100_000)) {
              Arrays.fill(host, group.rank() + 1);
              io.muster.gpu.CudaTensors.copy(Tensor.of(host), data);
              group.allReduce(data, ReduceOp.SUM);
              io.muster.gpu.CudaTensors.copy(data, Tensor.of(host));
              IO.println("sum " + host[99_999]);
            }
          }
        }
        """;
    assertThat(compile(allJars, "requires io.muster; requires io.muster.gpu;", main)).isEmpty();
    // JCuda would find a library that an earlier test has unpacked in the usual temporary folder.
    List<String> flags =
        List.of(
            "-Ddriver=" + driver,
            "-Djava.io.tmpdir=" + folder,
            "--enable-native-access=app,jcuda,io.muster.core,io.muster.transport");
    assertThat(Shell.plainJava(folder, javaArguments(flags).toArray(String[]::new)))
        .containsOnly("sum 3.0\n");
  }

  @Test
  void everyJarOfTheLibraryNamesItsModule() {
    for (Path jar : allJars) {
      String file = jar.getFileName().toString();
      if (file.startsWith("muster")) {
        assertThat(ModuleFinder.of(jar).findAll())
            .map(module -> module.descriptor().name())
            .containsExactly("io." + file.replace(".jar", "").replace('-', '.'));
      }
    }
  }
}
