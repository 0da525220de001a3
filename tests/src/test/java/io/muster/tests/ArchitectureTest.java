package io.muster.tests;

import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noClasses;

import com.tngtech.archunit.core.domain.JavaClasses;
import com.tngtech.archunit.core.importer.ClassFileImporter;
import com.tngtech.archunit.core.importer.ImportOption;
import java.util.List;
import org.junit.jupiter.api.Test;

class ArchitectureTest {
  private static final JavaClasses CLASSES =
      new ClassFileImporter()
          .withImportOption(new ImportOption.DoNotIncludeTests())
          .importPackages("io.muster");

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
          "io.muster.store..",
          "io.muster.spawn..",
          "io.muster.testing..",
          "io.muster.hazelcast..",
          "io.muster.launcher..",
          "io.muster.examples..");

  private static String[] packages(int from, int to) {
    return String.join(" ", MODULES.subList(from, to)).split(" ", -1);
  }

  @Test
  void eachModuleKnowsOnlyThoseAboveIt() {
    noClasses().should().resideOutsideOfPackages(packages(0, MODULES.size())).check(CLASSES);
    for (int i = 1; i < MODULES.size(); i++) {
      noClasses()
          .that()
          .resideInAnyPackage(packages(i - 1, i))
          .should()
          .dependOnClassesThat()
          .resideInAnyPackage(packages(i, MODULES.size()))
          .check(CLASSES);
    }
  }

  @Test
  void librariesStayWhereTheyAreNeeded() {
    noClasses()
        .that()
        .resideOutsideOfPackage("io.muster.transport.link.aeron")
        .should()
        .dependOnClassesThat()
        .resideInAPackage("io.aeron..")
        .check(CLASSES);
    noClasses()
        .that()
        .resideOutsideOfPackage("io.muster.transport.control")
        .should()
        .dependOnClassesThat()
        .resideInAPackage("io.netty..")
        .check(CLASSES);
    noClasses()
        .that()
        .resideOutsideOfPackage("io.muster.gpu")
        .should()
        .dependOnClassesThat()
        .resideInAPackage("jcuda..")
        .check(CLASSES);
    noClasses().should().dependOnClassesThat().resideInAPackage("jdk.incubator..").check(CLASSES);
    noClasses()
        .should()
        .dependOnClassesThat()
        .haveNameMatching("java.io.Object(In|Out)putStream")
        .check(CLASSES);
  }

  @Test
  void protocolsAreGivenTheirClockAndNetwork() {
    noClasses()
        .that()
        .resideInAnyPackage(
            "io.muster.p2p",
            "io.muster.collectives",
            "io.muster.elastic",
            "io.muster.group",
            "io.muster.group.collective",
            "io.muster.group.membership",
            "io.muster.group.peers",
            "io.muster.group.diagnostics")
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
        .check(CLASSES);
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
            "org.jspecify..",
            "io.muster",
            "io.muster.core",
            "io.muster.gpu",
            "io.muster.store",
            "io.muster.examples",
            "io.muster.launcher.bench")
        .check(CLASSES);
  }
}
