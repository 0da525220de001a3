package io.muster.spawn;

import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;

/**
 * A program's class path, written as for {@code java -cp}, which is not part of the launcher's own.
 */
public final class UserClassPath {
  private UserClassPath() {}

  /**
   * Lets this thread find a {@link io.muster.spi.RendezvousStoreProvider} there, through its
   * context class loader.
   */
  public static void install(String classPath) throws IOException {
    Thread.currentThread()
        .setContextClassLoader(
            new URLClassLoader(urlsOf(classPath), UserClassPath.class.getClassLoader()));
  }

  /** Returns whether the class path would give any class of a jar other bytes than the jar does. */
  static boolean differsFrom(String classPath, Path jar) throws IOException {
    try (URLClassLoader loader = new URLClassLoader(urlsOf(classPath), null);
        ZipFile own = new ZipFile(jar.toFile())) {
      String inJar = "jar:" + jar.toUri().toURL() + "!";
      for (ZipEntry entry : Collections.list(own.entries())) {
        URL found =
            entry.getName().matches(".*/.*[.]class") ? loader.findResource(entry.getName()) : null;
        if (found != null && !found.toString().startsWith(inJar)) {
          try (InputStream theirs = loader.getResourceAsStream(entry.getName());
              InputStream ours = own.getInputStream(entry)) {
            if (theirs == null || !Arrays.equals(theirs.readAllBytes(), ours.readAllBytes())) {
              return true;
            }
          }
        }
      }
      return false;
    }
  }

  private static URL[] urlsOf(String classPath) throws IOException {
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
    return urls.toArray(URL[]::new);
  }
}
