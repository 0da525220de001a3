package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.nio.file.attribute.FileTime;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/**
 * Installs a clone of the last commit, and follows the README in a project outside the checkout.
 */
@Tag("outside")
class ReleaseTest {
  private static final List<String> ARTIFACTS =
      List.of(
          "muster",
          "muster-core",
          "muster-elastic",
          "muster-testing",
          "muster-gpu",
          "muster-store",
          "muster-state",
          "muster-djl",
          "muster-hazelcast",
          "muster-micrometer",
          "muster-spark");

  @TempDir Path folder;

  @Test
  @Timeout(value = 10, unit = TimeUnit.MINUTES)
  void aNewUserInstallsItAndRunsTheReadme() throws Exception {
    assumeTrue(
        Fixtures.isCi() || Files.exists(Fixtures.CHECKOUT.resolve(".git")), "needs git's history");
    run("git", "clone", "--quiet", "file://" + Fixtures.CHECKOUT.toAbsolutePath(), "clone");
    String readme = Files.readString(folder.resolve("clone/README.md"));
    String version = Shell.all("<version>(.*)</version>", readme).getFirst();
    Path repository = repositoryWithoutMuster();

    maven(repository, "install", "-Dquick", "-Dmaven.test.skip");
    for (String artifact : ARTIFACTS) {
      Path home = repository.resolve("io/muster", artifact, version);
      assertThat(entriesOf(home.resolve(artifact + "-" + version + "-sources.jar")))
          .anyMatch(name -> name.endsWith(".java"));
      assertThat(entriesOf(home.resolve(artifact + "-" + version + "-javadoc.jar")))
          .anyMatch(
              name -> name.matches("(io\\.muster[\\w.]*/)?io/muster/(\\w+/)?[A-Z]\\w+\\.html"));
    }
    run("tar", "-xzf", "clone/dist/target/muster-" + version + ".tar.gz");

    Path project = writeProject(readme);
    maven(
        repository,
        "--file",
        project.resolve("pom.xml").toString(),
        "compile",
        "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath",
        "-Dmdep.outputFile=classpath");
    String classes = project.resolve("target/classes").toString();
    String library = Files.readString(project.resolve("classpath"));
    assertThat(library)
        .doesNotContain("jcuda", "hazelcast", "djl", "spark", "picocli", "netty", "micrometer");
    run("rm", "-r", "clone"); // The archive must do without it.

    String muster = folder.resolve("muster-" + version, "bin/muster").toString();
    assertThat(
            Shell.all(
                "\\[rank (\\d)] \\[6.0, 4.0]",
                run(muster, "run", "-n", "4", "-cp", classes, "Sum")))
        .containsExactlyInAnyOrder("0", "1", "2", "3");
    try (Shell shell =
        new Shell(folder, Map.of(), muster, "run", "-n", "3", "-cp", classes, "Survive")) {
      assertThat(Shell.all("(2 from \\[0, 1])", shell.finish(1))).hasSize(2);
    }
    assertThat(run(muster, "--version")).isEqualTo("muster " + version + "\n");
    try (Shell shell = new Shell(folder, Map.of(), muster, "run", "-n", "1", "Sum")) {
      assertThat(shell.finish(1)).contains("holds it with -cp");
    }
    checkCache(folder.resolve("muster-" + version));
    assertThat(Shell.plainJava(folder, "-cp", classes + File.pathSeparator + library, "Sum"))
        .containsExactly("[1.0, 2.0]\n", "[1.0, 2.0]\n");
  }

  /** The launcher starts from the cache, unless it is told not to share or a jar was replaced. */
  private void checkCache(Path home) throws Exception {
    String muster = home.resolve("bin/muster").toString();
    assertThat(run("bash", "-x", muster, "jvm-options")).containsPattern("exec .*AOTCache");
    assertThat(run("env", "JDK_JAVA_OPTIONS=-Xshare:off", muster, "jvm-options"))
        .contains("--add-opens");
    Files.setLastModifiedTime(home.resolve("lib/muster.jar"), FileTime.fromMillis(0));
    assertThat(run("bash", "-x", muster, "jvm-options")).doesNotContain("AOTCache");
  }

  /** Returns a Maven repository that shares all downloads with the user's, which gets no Muster. */
  private Path repositoryWithoutMuster() throws IOException {
    Path own = folder.resolve("repository");
    Path users = Path.of(System.getProperty("muster.repository"));
    for (String level : List.of("", "io")) {
      Files.createDirectories(own.resolve(level));
      try (Stream<Path> entries = Files.list(users.resolve(level))) {
        for (Path entry : entries.map(users::relativize).toList()) {
          if (!Set.of("io", "io/muster").contains(entry.toString())) {
            Files.createSymbolicLink(own.resolve(entry), users.resolve(entry));
          }
        }
      }
    }
    return own;
  }

  /** Every Java snippet is a file that the README names just before it. */
  private Path writeProject(String readme) throws IOException {
    Path project = folder.resolve("outside");
    Path sources = Files.createDirectories(project.resolve("src/main/java"));
    Files.writeString(
        project.resolve("pom.xml"),
        """
        <project>
          <modelVersion>4.0.0</modelVersion>
          <groupId>example</groupId>
          <artifactId>outside</artifactId>
          <version>1</version>
        %s
        </project>
        """
            .formatted(Shell.all("(?s)```xml\n(.*?)```", readme).getFirst()));
    for (MatchResult snippet :
        Pattern.compile("(?s)```java\n(.*?)```").matcher(readme).results().toList()) {
      String name = Shell.all("(\\w+\\.java)", readme.substring(0, snippet.start())).getLast();
      Files.writeString(sources.resolve(name), snippet.group(1), StandardOpenOption.CREATE_NEW);
    }
    return project;
  }

  private void maven(Path repository, String... args) throws Exception {
    run(
        Stream.concat(
                Stream.of(
                    folder.resolve("clone/bin/mvn").toString(),
                    "--quiet",
                    "-Dmaven.repo.local=" + repository),
                Stream.of(args))
            .toArray(String[]::new));
  }

  private String run(String... command) throws Exception {
    try (Shell shell = new Shell(folder, Map.of(), command)) {
      return shell.finish(0);
    }
  }

  private static List<String> entriesOf(Path jar) throws IOException {
    try (ZipFile zip = new ZipFile(jar.toFile())) {
      return zip.stream().map(ZipEntry::getName).toList();
    }
  }
}
