package io.muster.testing;

import io.muster.spawn.Jvm;
import java.io.File;
import java.lang.module.ResolvedModule;
import java.net.URISyntaxException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Path;
import java.util.LinkedHashSet;
import java.util.Set;

/** Finds a class path on which another JVM can load a class. */
final class ClassPaths {
  private ClassPaths() {}

  /**
   * Returns the entries of the class's loaders, this JVM's module path and its class path. Some
   * test runners use a loader of their own, whose entries {@code java.class.path} lacks.
   */
  static String of(Class<?> type) {
    Set<String> entries = new LinkedHashSet<>();
    for (ClassLoader loader = type.getClassLoader(); loader != null; loader = loader.getParent()) {
      for (URL url : loader instanceof URLClassLoader urls ? urls.getURLs() : new URL[0]) {
        if (url.getProtocol().equals("file")) {
          entries.add(pathOf(url));
        }
      }
    }
    if (type.getModule().isNamed()) {
      // A test runner patches the tests into the module that they test, from a folder of their own.
      entries.add(pathOf(type.getProtectionDomain().getCodeSource().getLocation()));
    }
    for (ResolvedModule module : ModuleLayer.boot().configuration().modules()) {
      module
          .reference()
          .location()
          .filter(uri -> uri.getScheme().equals("file"))
          .ifPresent(uri -> entries.add(Path.of(uri).toString()));
    }
    entries.add(Jvm.classPath());
    entries.remove(
        ""); // On the module path the property is empty, which would mean the current folder.
    return String.join(File.pathSeparator, entries);
  }

  private static String pathOf(URL url) {
    try {
      return Path.of(url.toURI()).toString();
    } catch (URISyntaxException notEscaped) {
      return url.getPath();
    }
  }
}
