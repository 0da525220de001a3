package io.muster.tests;

import static com.tngtech.archunit.core.domain.JavaClass.Predicates.resideInAnyPackage;
import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noClasses;
import static com.tngtech.archunit.library.dependencies.SlicesRuleDefinition.slices;

import com.tngtech.archunit.core.domain.JavaClass;
import com.tngtech.archunit.core.domain.JavaClasses;
import com.tngtech.archunit.core.importer.ClassFileImporter;
import com.tngtech.archunit.library.dependencies.SliceAssignment;
import com.tngtech.archunit.library.dependencies.SliceIdentifier;
import io.muster.tests.compatibility.Build;
import java.io.IOException;
import java.util.List;
import java.util.function.Function;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

class ArchitectureTest {
  private static JavaClasses classes;

  /** The packages of the single-threaded state machine of a rank. */
  private static final String[] NODE = {
    "io.muster.group",
    "io.muster.group.collective",
    "io.muster.group.membership",
    "io.muster.group.peers",
    "io.muster.group.diagnostics"
  };

  /** The packages of each module, in the order of the modules. */
  private static final List<String> MODULES =
      List.of(
          "io.muster.core..",
          "io.muster.transport..",
          "io.muster.p2p..",
          "io.muster.collectives..",
          "io.muster.spi..",
          "io.muster.elastic..",
          "io.muster io.muster.group..",
          "io.muster.gpu..",
          "io.muster.formats..",
          "io.muster.store..",
          "io.muster.spawn..",
          "io.muster.testing..",
          "io.muster.state..",
          "io.muster.hazelcast..",
          "io.muster.micrometer..",
          "io.muster.spark..",
          "io.muster.djl..",
          "io.muster.launcher..",
          "io.muster.python..",
          "io.muster.examples..");

  /** It reads class files, so that the integrations are covered without DJL and Spark. */
  @BeforeAll
  static void readEveryModule() throws IOException {
    classes = new ClassFileImporter().importPaths(Build.current().classFolders());
  }

  private static String[] packages(int from, int to) {
    return String.join(" ", MODULES.subList(from, to)).split(" ", -1);
  }

  @Test
  void eachModuleKnowsOnlyThoseAboveIt() {
    noClasses().should().resideOutsideOfPackages(packages(0, MODULES.size())).check(classes);
    for (int i = 1; i < MODULES.size(); i++) {
      noClasses()
          .that()
          .resideInAnyPackage(packages(i - 1, i))
          .should()
          .dependOnClassesThat()
          .resideInAnyPackage(packages(i, MODULES.size()))
          .check(classes);
    }
  }

  /**
   * The one exception is inherent: the public {@code Tensor} wraps a {@code Memory}, which knows
   * the public {@code DType}. So their two packages count as one.
   */
  @Test
  void packagesAreFreeOfCycles() {
    slices()
        .assignedFrom(slicesBy(type -> type.getPackageName().replace(".core.memory", ".core")))
        .should()
        .beFreeOfCycles()
        .check(classes);
  }

  @Test
  void theClassesOfANodeAreFreeOfCycles() {
    slices()
        .assignedFrom(slicesBy(type -> type.getName().replaceFirst("[$].*", "")))
        .should()
        .beFreeOfCycles()
        .check(classes.that(resideInAnyPackage(NODE)));
  }

  private static SliceAssignment slicesBy(Function<JavaClass, String> name) {
    return new SliceAssignment() {
      @Override
      public SliceIdentifier getIdentifierOf(JavaClass type) {
        return SliceIdentifier.of(name.apply(type));
      }

      @Override
      public String getDescription() {
        return "Muster";
      }
    };
  }

  @Test
  void librariesStayWhereTheyAreNeeded() {
    noClasses()
        .that()
        .resideOutsideOfPackage("io.muster.transport.link.aeron")
        .should()
        .dependOnClassesThat()
        .resideInAPackage("io.aeron..")
        .check(classes);

    noClasses()
        .that()
        .resideOutsideOfPackage("io.muster.gpu")
        .should()
        .dependOnClassesThat()
        .resideInAPackage("jcuda..")
        .check(classes);
    noClasses().should().dependOnClassesThat().resideInAPackage("jdk.incubator..").check(classes);
    noClasses()
        .should()
        .dependOnClassesThat()
        .haveNameMatching("java.io.Object(In|Out)putStream")
        .check(classes);
  }

  @Test
  void protocolsAreGivenTheirClockAndNetwork() {
    noClasses()
        .that()
        .resideInAnyPackage("io.muster.p2p", "io.muster.collectives", "io.muster.elastic")
        .or()
        .resideInAnyPackage(NODE)
        .should()
        .callMethod(System.class, "nanoTime")
        .orShould()
        .callMethod(System.class, "currentTimeMillis")
        .orShould()
        .dependOnClassesThat()
        .belongToAnyOf(Thread.class)
        .orShould()
        .dependOnClassesThat()
        .resideInAnyPackage(
            "java.nio.channels", "io.muster.transport.live", "io.muster.transport.control")
        .check(classes);
  }

  @Test
  void examplesUseOnlyThePublicApi() {
    noClasses()
        .that()
        .resideInAnyPackage("io.muster.examples", "io.muster.launcher.bench")
        .should()
        .dependOnClassesThat()
        .resideOutsideOfPackages(
            "java..",
            "ai.djl..",
            "io.muster.djl",
            "org.jspecify..",
            "io.muster",
            "io.muster.core",
            "io.muster.gpu",
            "io.muster.state",
            "io.muster.store",
            "io.muster.examples",
            "io.muster.launcher.bench")
        .check(classes);
  }
}
