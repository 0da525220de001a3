package io.muster.tests.compatibility;

import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.muster.tests.Fixtures;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.lang.classfile.ClassFile;
import java.lang.classfile.ClassModel;
import java.lang.classfile.constantpool.ClassEntry;
import java.lang.reflect.AccessFlag;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * The artifacts and class files of a built checkout. No class is loaded, so the integrations can be
 * read without DJL and Spark.
 */
public final class Build {
  private final List<String> artifacts = new ArrayList<>();
  private final List<Path> classFolders = new ArrayList<>();
  private final List<String> unbuiltModules = new ArrayList<>();
  private final Map<String, ClassModel> classes = new TreeMap<>();

  Build(Path checkout) throws IOException {
    for (String module : elements("module", Files.readString(checkout.resolve("pom.xml")))) {
      Path folder = checkout.resolve(module);
      String pom = Files.readString(folder.resolve("pom.xml"));
      if (!elements("maven.install.skip", pom).contains("true")) {
        String own = pom.replaceFirst("(?s)<parent>.*</parent>", "");
        artifacts.add(
            elements("groupId", pom).getFirst() + ":" + elements("artifactId", own).getFirst());
      }
      if (Files.isDirectory(folder.resolve("target/classes"))) {
        classFolders.add(folder.resolve("target/classes"));
        readClasses(classFolders.getLast());
      } else if (Files.isDirectory(folder.resolve("src/main/java"))) {
        unbuiltModules.add(module);
      }
    }
  }

  /**
   * Returns the build that the tests run in. {@code bin/test} builds this module last. A build of
   * only some modules skips the calling test, except in CI.
   */
  public static Build current() throws IOException {
    Build build = new Build(Fixtures.CHECKOUT);
    assumeTrue(
        Fixtures.isCi() || build.unbuiltModules.isEmpty(),
        "needs a build of " + build.unbuiltModules);
    return build.requireComplete();
  }

  Build requireComplete() {
    if (!unbuiltModules.isEmpty()) {
      throw new IllegalStateException("Build these modules first: " + unbuiltModules);
    }
    return this;
  }

  /** Returns the coordinates of the modules that Maven installs. */
  List<String> artifacts() {
    return artifacts;
  }

  /** Returns the folder of each module that has main classes. */
  public List<Path> classFolders() {
    return classFolders;
  }

  Collection<ClassModel> classes() {
    return classes.values();
  }

  /** Finds a class of the build or of the JDK by its binary name. */
  Optional<ClassModel> find(String name) {
    if (classes.containsKey(name)) {
      return Optional.of(classes.get(name));
    }
    String resource = name.replace('.', '/') + ".class";
    try (InputStream in = ClassLoader.getPlatformClassLoader().getResourceAsStream(resource)) {
      return in == null ? Optional.empty() : Optional.of(ClassFile.of().parse(in.readAllBytes()));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  static String nameOf(ClassEntry type) {
    return type.asInternalName().replace('/', '.');
  }

  /** Returns an enum's constants in order, with spaces between them. */
  static String constantsOf(ClassModel type) {
    return String.join(
        " ",
        type.fields().stream()
            .filter(field -> field.flags().has(AccessFlag.ENUM))
            .map(field -> field.fieldName().stringValue())
            .toList());
  }

  private void readClasses(Path folder) throws IOException {
    try (Stream<Path> files = Files.walk(folder)) {
      for (Path file : files.filter(path -> path.toString().endsWith(".class")).toList()) {
        ClassModel type = ClassFile.of().parse(file);
        classes.put(nameOf(type.thisClass()), type);
      }
    }
  }

  private static List<String> elements(String tag, String xml) {
    return Pattern.compile("<" + tag + ">([^<]*)<")
        .matcher(xml)
        .results()
        .map(match -> match.group(1))
        .toList();
  }
}
