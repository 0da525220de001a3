package io.muster.gpu;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.Arrays;
import java.util.UUID;
import jcuda.JCudaVersion;
import jcuda.LibUtils;

/**
 * Unpacks JCuda's native library where JCuda will look for it. JCuda would write the file in place,
 * so a rank that starts at the same time could load half of it; and it loads whatever is there.
 */
final class JcudaLibrary {
  private JcudaLibrary() {}

  static void unpack() throws IOException {
    String name =
        System.mapLibraryName(
            LibUtils.createPlatformLibraryName("JCudaDriver-" + JCudaVersion.get()));
    byte[] library;
    // Ask the loader, not the class: on the module path the library is in another module.
    try (InputStream in = LibUtils.class.getClassLoader().getResourceAsStream("lib/" + name)) {
      if (in == null) {
        return; // It may be on the library path.
      }
      library = in.readAllBytes();
    }
    Path target = Path.of(System.getProperty("java.io.tmpdir"), name);
    if (Files.isReadable(target)
        && Files.size(target) == library.length
        && Arrays.equals(Files.readAllBytes(target), library)) {
      return;
    }
    // Not createTempFile: like JCuda's own, the file is to be readable for other users.
    Path temporary = target.resolveSibling(name + "." + UUID.randomUUID());
    try {
      Files.move(Files.write(temporary, library), target, StandardCopyOption.ATOMIC_MOVE);
    } finally {
      Files.deleteIfExists(temporary);
    }
  }
}
