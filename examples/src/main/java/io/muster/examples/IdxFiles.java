package io.muster.examples;

import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.zip.GZIPInputStream;

/** Reads the MNIST family's files, gzipped or not. */
final class IdxFiles {
  private static final int IMAGES_MAGIC = 0x803;
  private static final int LABELS_MAGIC = 0x801;
  private static final int MAX_SAMPLES = 1_000_000;
  private static final int MAX_SIDE = 256;
  private static final int CLASSES = 10;

  private IdxFiles() {}

  /** Reads the part {@code train} or {@code t10k}. Pixels are scaled to lie around zero. */
  static Dataset read(Path folder, String part) throws IOException {
    try (DataInputStream images = open(folder, part + "-images-idx3-ubyte", IMAGES_MAGIC);
        DataInputStream labels = open(folder, part + "-labels-idx1-ubyte", LABELS_MAGIC)) {
      int count = within(images.readInt(), 1, MAX_SAMPLES, "image count");
      within(labels.readInt(), count, count, "label count");
      byte[] pixels =
          new byte
              [within(images.readInt(), 1, MAX_SIDE, "height")
                  * within(images.readInt(), 1, MAX_SIDE, "width")];
      float[][] rows = new float[count][];
      int[] classes = new int[count];
      for (int i = 0; i < count; i++) {
        images.readFully(pixels);
        rows[i] = new float[pixels.length];
        for (int p = 0; p < pixels.length; p++) {
          rows[i][p] = Byte.toUnsignedInt(pixels[p]) / 255f - 0.3f;
        }
        classes[i] = within(labels.readUnsignedByte(), 0, CLASSES - 1, "label");
      }
      return new Dataset(CLASSES, rows, classes);
    } catch (EOFException e) {
      throw new IOException("a " + part + " file is cut short", e);
    }
  }

  private static DataInputStream open(Path folder, String name, int magic) throws IOException {
    Path zipped = folder.resolve(name + ".gz");
    Path file = Files.exists(zipped) ? zipped : folder.resolve(name);
    if (!Files.exists(file)) {
      throw new IOException(zipped.getFileName() + " is missing");
    }
    InputStream raw = Files.newInputStream(file);
    DataInputStream in =
        new DataInputStream(
            new BufferedInputStream(file.equals(zipped) ? new GZIPInputStream(raw, 1 << 16) : raw));
    if (in.readInt() != magic) {
      in.close();
      throw new IOException(file.getFileName() + " is not an IDX file of that kind");
    }
    return in;
  }

  private static int within(int value, int min, int max, String what) throws IOException {
    if (value < min || value > max) {
      throw new IOException(
          "a file gives the %s as %d, not %d to %d".formatted(what, value, min, max));
    }
    return value;
  }
}
