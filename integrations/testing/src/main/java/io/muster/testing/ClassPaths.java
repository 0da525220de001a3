package io.muster.testing;

import io.muster.spawn.Jvm;
import java.io.File;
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
   * Returns the entries of the class's loaders, and then this JVM's class path. Some test runners
   * use a loader of their own, whose entries {@code java.class.path} lacks.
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
    entries.add(Jvm.classPath());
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
