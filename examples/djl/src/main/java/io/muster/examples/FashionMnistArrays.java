package io.muster.examples;

import ai.djl.Model;
import ai.djl.ndarray.NDManager;
import ai.djl.training.dataset.ArrayDataset;
import ai.djl.training.dataset.Sampler;
import java.io.IOException;
import java.nio.file.Path;

/** Reads Fashion-MNIST (Xiao, Rasul and Vollgraf, Zalando Research, 2017) into DJL's arrays. */
final class FashionMnistArrays {
  private static final Path DEBIAN_FOLDER = Path.of("/usr/share/datasets/fashion-mnist");

  private FashionMnistArrays() {}

  /** Reads "train" or "t10k" from Debian's folder, or from {@code FASHION_MNIST}. */
  static ArrayDataset load(Model owner, String part, Sampler sampler) throws IOException {
    Path folder = Path.of(System.getenv().getOrDefault("FASHION_MNIST", DEBIAN_FOLDER.toString()));
    Dataset data;
    try {
      data = IdxFiles.read(folder, part);
    } catch (IOException e) {
      throw new IOException(
          "Cannot read Fashion-MNIST from %s. Install Debian's dataset-fashion-mnist, or set FASHION_MNIST to the folder with its four files."
              .formatted(folder),
          e);
    }
    NDManager manager = owner.getNDManager();
    return new ArrayDataset.Builder()
        .setData(manager.create(data.rows))
        .optLabels(manager.create(data.labels))
        .setSampling(sampler)
        .build();
  }
}
