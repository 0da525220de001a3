package io.muster.examples;

import ai.djl.Model;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Activation;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.core.Linear;

/** Networks for images of 28 by 28 pixels. */
final class Perceptrons {
  static final Shape INPUT = new Shape(1, 784);

  private Perceptrons() {}

  /** Keeps DJL from calling home and from downloading. It must come before DJL's first use. */
  static void stayOffline() {
    System.setProperty("OPT_OUT_TRACKING", "true");
    System.setProperty("ai.djl.offline", "true");
  }

  /** Returns a model with layers of these widths. */
  static Model of(int... widths) {
    SequentialBlock layers = new SequentialBlock();
    for (int width : widths) {
      if (!layers.getChildren().isEmpty()) {
        layers.add(Activation.reluBlock());
      }
      layers.add(Linear.builder().setUnits(width).build());
    }
    Model model = Model.newInstance("perceptron");
    model.setBlock(layers);
    return model;
  }
}
