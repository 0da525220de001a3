package io.muster.tests.provider;

import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.classes;
import static org.assertj.core.api.Assertions.assertThat;

import com.tngtech.archunit.core.importer.ClassFileImporter;
import io.muster.spi.RendezvousStore;
import io.muster.spi.RendezvousStoreProvider;
import io.muster.tests.Fixtures;
import io.muster.tests.Shell;
import java.io.File;
import java.io.IOException;
import java.lang.module.ModuleFinder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.spi.ToolProvider;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Real processes meet through {@link LockFileProvider}, in a jar that Muster knows nothing of. */
class ThirdPartySchemeTest {
  private static final List<Class<?>> USERS_CLASSES =
      List.of(LockFileProvider.class, GrowToThree.class);
  private static final String MAIN = GrowToThree.class.getName();
  private static final Path LIB = Fixtures.CHECKOUT.resolve("launcher/target/lib").toAbsolutePath();

  @TempDir Path folder;

  @Test
  void theSpiAndItsUserNeedNothingInternal() {
    classes()
        .should()
        .onlyDependOnClassesThat()
        .resideInAnyPackage(
            "java..",
            "org.jspecify..",
            "io.muster",
            "io.muster.core",
            "io.muster.spi",
            "io.muster.tests.provider")
        .check(
            new ClassFileImporter()
                .importClasses(
                    RendezvousStore.class,
                    RendezvousStoreProvider.class,
                    LockFileProvider.class,
                    GrowToThree.class));
  }

  @Test
  void foundersStatusAndAJoinerFindItOnTheClassPathAndARankOnTheModulePath() throws Exception {
    Path jar = buildJar();
    String uri = "lockfile://" + folder.resolve("meet");
    try (Shell without = muster("status", "--rendezvous", uri)) {
      assertThat(without.finish(2)).contains("needs the jar of its RendezvousStoreProvider");
    }
    try (Shell founder = muster("run", "-n", "1", "--rendezvous", uri, "-cp", "lib/*", MAIN);
        Shell module = joinOnTheModulePath(jar, uri, founder)) {
      module.await(output -> output.contains("connected"));
      try (Shell status = muster("status", "--rendezvous", uri, "-cp", jar.toString())) {
        assertThat(status.finish(0)).contains("rank 0", "rank 1");
      }
      try (Shell joiner =
          muster("run", "--join", "-n", "1", "--rendezvous", uri, "-cp", "lib/*", MAIN)) {
        for (Shell rank : List.of(founder, module, joiner)) {
          assertThat(rank.finish(0)).contains("sum 3");
        }
      }
    }
    assertThat(folder.resolve("meet")).as("the server record is withdrawn").isEmptyFile();
  }

  private Shell muster(String... args) throws IOException {
    return new Shell(
        folder,
        Map.of(),
        Stream.concat(Stream.of(Shell.MUSTER), Stream.of(args)).toArray(String[]::new));
  }

  private Shell joinOnTheModulePath(Path jar, String uri, Shell founder) throws Exception {
    founder.await(output -> output.contains("connected"));
    return new Shell(
        folder,
        Map.of("MUSTER_RENDEZVOUS", uri, "MUSTER_JOINING", "1"),
        Path.of(System.getProperty("java.home"), "bin", "java").toString(),
        "--module-path",
        jar + File.pathSeparator + modulePath(),
        "--add-modules",
        "ALL-MODULE-PATH",
        "--module",
        "example/" + MAIN);
  }

  /** Packs the user's classes. In a module, only the {@code provides} clause counts. */
  private Path buildJar() throws IOException {
    Path classes = folder.resolve("classes");
    for (Class<?> type : USERS_CLASSES) {
      String name = type.getName().replace('.', '/') + ".class";
      Files.createDirectories(classes.resolve(name).getParent());
      Files.copy(Path.of(Fixtures.testClasses(), name), classes.resolve(name));
    }
    String service = RendezvousStoreProvider.class.getName();
    String provider = LockFileProvider.class.getName();
    Files.writeString(
        Files.createDirectories(classes.resolve("META-INF/services")).resolve(service), provider);
    Path descriptor =
        Files.writeString(
            folder.resolve("module-info.java"),
            "module example { requires %s; provides %s with %s; }"
                .formatted(musterModule(), service, provider));
    runTool("javac", "--module-path", modulePath(), "-d", classes, descriptor);
    Path jar = Files.createDirectory(folder.resolve("lib")).resolve("example.jar");
    runTool("jar", "--create", "--file", jar, "-C", classes, ".");
    return jar;
  }

  /** Returns the jars of the artifact {@code muster} and of its dependencies. */
  private static String modulePath() throws IOException {
    String needed =
        "(muster(-(core|transport|p2p|collectives|elastic))?|agrona|aeron-.*|jspecify)[.]jar";
    try (Stream<Path> jars = Files.list(LIB)) {
      return jars.filter(jar -> jar.getFileName().toString().matches(needed))
          .map(Path::toString)
          .collect(Collectors.joining(File.pathSeparator));
    }
  }

  private static String musterModule() {
    return ModuleFinder.of(LIB.resolve("muster.jar"))
        .findAll()
        .iterator()
        .next()
        .descriptor()
        .name();
  }

  private static void runTool(String name, Object... args) {
    String[] texts = Stream.of(args).map(Object::toString).toArray(String[]::new);
    assertThat(ToolProvider.findFirst(name).orElseThrow().run(System.out, System.err, texts))
        .isZero();
  }
}
