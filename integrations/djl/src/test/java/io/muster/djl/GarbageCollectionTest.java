package io.muster.djl;

import static org.assertj.core.api.Assertions.assertThat;

import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.training.Trainer;
import io.muster.core.Tensor;
import java.lang.ref.PhantomReference;
import java.lang.ref.Reference;
import java.lang.ref.ReferenceQueue;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;

/**
 * An array that DJL makes from Java's numbers lies in a direct buffer, which only that array keeps
 * alive. The engine may still refer to it once the array is closed, and then reads freed memory.
 */
class GarbageCollectionTest {
  /** Frees the direct buffers that nothing refers to, and fills new ones of the same size. */
  private static List<ByteBuffer> collectAndReuse(int bytes) {
    for (int cycle = 0; cycle < 3; cycle++) {
      ReferenceQueue<Object> queue = new ReferenceQueue<>();
      PhantomReference<Object> garbage = new PhantomReference<>(new Object(), queue);
      System.gc();
      try {
        assertThat(queue.remove(60_000)).isSameAs(garbage);
      } catch (InterruptedException e) {
        throw new AssertionError(e);
      }
    }
    List<ByteBuffer> reused = new ArrayList<>();
    for (int i = 0; i < 1000; i++) {
      ByteBuffer buffer = ByteBuffer.allocateDirect(bytes);
      while (buffer.hasRemaining()) {
        buffer.put((byte) 0x55);
      }
      reused.add(buffer);
    }
    return reused;
  }

  @Test
  void newGradientsAreZeroWheneverTheCollectorRuns() {
    try (Model model = TestModels.mlp();
        Trainer trainer = model.newTrainer(TestModels.config("sgd", 0))) {
      trainer.initialize(TestModels.INPUT);
      ModelParameters parameters = new ModelParameters(model);
      parameters.makeGradients(
          () ->
              new LockingCollector(trainer::newGradientCollector) {
                @Override
                public void backward(NDArray target) {
                  List<ByteBuffer> reused = collectAndReuse(Integer.BYTES);
                  try {
                    super.backward(target);
                  } finally {
                    Reference.reachabilityFence(reused);
                  }
                }
              });
      assertThat(parameters.trained())
          .hasSize(4)
          .allSatisfy(
              each -> assertThat(each.getArray().getGradient().toFloatArray()).containsOnly(0f));
    }
  }

  @Test
  void aViewOfAConvertedTensorOutlivesTheArray() {
    try (NDManager manager = NDManager.newBaseManager()) {
      NDArray reshaped;
      try (NDArray array = NDTensors.toNDArray(manager, Tensor.of(new float[] {1, 2, 3, 4}))) {
        reshaped = array.reshape(2, 2);
      }
      List<ByteBuffer> reused = collectAndReuse(4 * Float.BYTES);
      try {
        assertThat(reshaped.toFloatArray()).containsExactly(1, 2, 3, 4);
      } finally {
        Reference.reachabilityFence(reused);
      }
    }
  }
}
