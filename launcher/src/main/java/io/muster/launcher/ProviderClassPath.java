package io.muster.launcher;

import java.io.File;
import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/**
 * Lets the launcher find a {@link io.muster.spi.RendezvousStoreProvider} on the user's class path,
 * which is not part of its own.
 */
final class ProviderClassPath {
  private ProviderClassPath() {}

  /** Gives this thread a context class loader for a class path, written as for {@code java -cp}. */
  static void install(String classPath) throws IOException {
    List<URL> urls = new ArrayList<>();
    for (String entry : classPath.split(File.pathSeparator, -1)) {
      Path path = Path.of(entry).toAbsolutePath();
      Path folder = path.resolveSibling("");
      if (path.endsWith("*") && Files.isDirectory(folder)) {
        try (DirectoryStream<Path> jars = Files.newDirectoryStream(folder, "*.{jar,JAR}")) {
          for (Path jar : jars) {
            urls.add(jar.toUri().toURL());
          }
        }
      } else {
        urls.add(path.toUri().toURL());
      }
    }
    ClassLoader loader =
        new URLClassLoader(urls.toArray(URL[]::new), ProviderClassPath.class.getClassLoader());
    Thread.currentThread().setContextClassLoader(loader);
  }
}
